// Package bpf holds the tc programs, compiled, and the Go form of the types that they share with the
// loader. shunt.c is the place to start reading, and flow.h draws the states.
package bpf

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -no-global-types -type table_limit -type control -type exchange -type framing -type leg -type target -type address -type tuple -type path -type port_index -type wire -type flow -type flow_state -type chunk_phase -type reason -type outcome -type tally_key -type tally -type saved -type log_record -type host_key -type host -type node_key -type node -type position -type method -type candidate -type test -type condition -type literal -type cohort -type rule -type backend -type edit -type frontend -type steered_port -type steer -type reclaim_word -type reclaim_result Shunt shunt.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
