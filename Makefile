# One set of build flags for every target, so that the Kubernetes libraries compile once.
export CGO_ENABLED := 0
export PATH := $(CURDIR)/bin/tools/bin:$(PATH):/usr/sbin:/sbin

# Namespaces and BPF need root. Only the finished programs get it, never the compiler.
ifneq ($(shell id -u),0)
AS_ROOT := $(if $(shell command -v sudo),sudo -E env "PATH=$(PATH)")
endif

MODULES := $(dir $(wildcard go.mod test/*/go.mod))
GO_TEST := SHUNT=$(CURDIR)/bin/shunt go test -count=1 $(if $(AS_ROOT),-exec '$(AS_ROOT)')

TEST_PACKAGES := bpftool curl ethtool haproxy iproute2 jq nftables nghttp2-client nginx nodejs prometheus python3 wrk
LONG_PACKAGES := chromium default-jdk-headless
QEMU_PACKAGES := cpio qemu-system-x86 xz-utils
BENCH_PACKAGES := haproxy libnginx-mod-stream nghttp2-client nginx wrk
BPF_PACKAGES := clang-19 libbpf-dev llvm-19

.PHONY: build demo test test-long test-kernels test-scale generate lint bench-tools bench profile

build:
	go build -o bin/shunt ./cmd/shunt

demo: build
	$(AS_ROOT) bin/shunt demo

test: build
	@.ci/install debian $(TEST_PACKAGES)
	$(GO_TEST) ./...

test-long: build test-kernels test-scale
	@.ci/install debian $(TEST_PACKAGES) $(LONG_PACKAGES) $(BPF_PACKAGES)
	$(GO_TEST) -timeout 2h -v ./test/e2e -long -run '^TestLong' $(ARGS)
	$(GO_TEST) -timeout 1h -v ./loader -long -run '^TestLong'

# The tests that need no program but Shunt.
OLD_KERNEL_TESTS := Test(ExampleRoutes|LanesAgree|RestartAfterKill|Cleanup|AnotherProgramOnTheInterface|SteeredConnectionOutlivesAgent|FloodWithinAMemoryLimit)$$|TestMixedTrafficIsExact/offload_off/kernel|TestStreamsAreExact/offload_off/kernel

test-kernels:
	@.ci/install debian $(QEMU_PACKAGES)
	for version in 6.1 6.12; do test/qemu $$version ./test/e2e -test.v -test.parallel 1 -cgroups /sys/fs/cgroup -test.run '$(OLD_KERNEL_TESTS)' || exit; done
	test/qemu 6.1 ./userspace/sock -test.v

# 50,000 connections need more open files than many machines allow.
test-scale:
	@.ci/install debian $(QEMU_PACKAGES)
	test/qemu 6.12 ./test/e2e -test.v -long -test.run TestLongIdleConnectionsAreCheap $(ARGS)

generate:
	@.ci/install debian $(BPF_PACKAGES)
	go generate ./...

# The linters include go vet.
lint:
	@.ci/install golangci-lint
	for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit; done

bench-tools:
	@.ci/install debian $(BENCH_PACKAGES)
	go build -o bin/bench ./test/bench

bench: build bench-tools
	@.ci/install conda traefik
	$(AS_ROOT) bin/bench $(ARGS)

# The compiler inlines what is hot in this profile. A stale one is harmless, and gains less.
profile: bench-tools
	dir=$$(mktemp -d) && trap 'rm -rf $$dir' EXIT && go build -trimpath -pgo=off -o $$dir/shunt ./cmd/shunt && \
	$(AS_ROOT) bin/bench -shunt $$dir/shunt -out $$dir -cpu-profile $$dir -gateways shunt -rounds 2 -duration 5s \
		-rows 'regexp|filters|upload|close|tls|http2|grpc|short-5' && \
	go tool pprof -proto -output cmd/shunt/default.pgo $$dir/*.pprof

-include cluster.mk
