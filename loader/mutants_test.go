package loader

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	_ "unsafe" // For go:linkname.

	"github.com/shunt-gateway/shunt/internal/rig/rigtest"
)

// objectVar names compiled programs for a test process to load in place of the real ones.
const objectVar = "SHUNT_TEST_OBJECT"

//go:linkname compiledPrograms github.com/shunt-gateway/shunt/bpf._ShuntBytes
var compiledPrograms []byte

const (
	bySimulation = "^TestSimulation$"
	byComparison = "^Test(RequestsAgree|PathsNearAHostsFirstAgree|ResponsesAgree|ChunksSplitAtEveryByte)$"
)

var mutants = []struct{ name, foundBy, file, was, is string }{
	{"an old response is forwarded", bySimulation, "pinned.h", "oldest = x->high - MIN(x->sent, 1 << 30)", "oldest = x->high - (1 << 20)"},
	{"an exchange ends before its last ACK", bySimulation, "pinned.h", "acks && ack == x->high && is_complete(x)", "acks && is_complete(x)"},
	{"a client's reset is ignored", bySimulation, "pinned.h", "abandon(f, client, leg, REASON_CLIENT_CLOSED);", "return DROP;"},
	{"a request is taken out of order", bySimulation, "take.h", " || p->seq != rcv_next(client)", ""},
	{"a request is taken past unread bytes", bySimulation, "take.h", "!in_step(client) || p->seq != rcv_next(client) || ", ""},
	{"a held head is not skipped", bySimulation, "take.h", "add_skip(client, p->len, 0);", ""},
	{"a socket retransmits over later bytes", bySimulation, "wire.h", "p->len && before(seq, READ_ONCE(w->snd_floor))", "false"},
	{"an unacknowledged request is skipped", bySimulation, "exchange.h", "x->delivered ? x->forwarded : 0);\n}", "x->forwarded);\n}"},
	{"unacknowledged bytes are skipped", bySimulation, "exchange.h", "settle(f, client, leg, x->acked);", "settle(f, client, leg, x->high);"},
	{"an exchange is counted twice", bySimulation, "exchange.h", "x->unfinished = true;", "x->unfinished = true; count_exchange(f, client, leg);"},
	{"SACK edges stay where they are", bySimulation, "rewrite.h", "edit_sack(p, ack - p->ack, keep_sack);", "edit_sack(p, 0, keep_sack);"},
	{"the checksum misses a change", bySimulation, "rewrite.h", "sum_words(&p->is, sizeof(p->is))", "sum_words(&p->is, 32)"},
	{"the clock is 3 ms out", bySimulation, "send.h", "p->now_ms + w->ts_offset", "p->now_ms + w->ts_offset + 3"},
	{"numbers do not wrap", bySimulation, "common.h", "(__s32)(a - b) < 0", "a < b"},
	{"a tunnel starts with bytes in flight", bySimulation, "tunnel.h", "!is_drained(from, to, to->snd_acked) || ", ""},

	{"a path may hold an escape", byComparison, "request.h", "equal_to(x, '%') | ", ""},
	{"a path is matched in any case", byComparison, "match.h", "at), len, 0);", "at), len, FOLD);"},
	{"a host's first node is known by eight bytes", byComparison, "match.h", " &&\n\t    WORD(m->key.label + 8) == WORD(m->host.label + 8)", ""},
	{"a host's first node stands at any depth", byComparison, "match.h", "parent == m->host.tree && ", ""},
	{"a repeated header is not joined", byComparison, "match.h", "< h->count ? UNSURE : YES", "< h->count ? YES : YES"},
	{"a cohort hashes too little", byComparison, "draw.h", "i < COHORT_VALUE_MAX && i < len", "i < 8 && i < len"},
	{"any peer is trusted", byComparison, "compose.h", "KIND(FIELD_FORWARDED_FOR) : FORWARDING_KINDS", "KIND(FIELD_FORWARDED_FOR) : KIND(FIELD_FORWARDED_FOR)"},
	{"a chunk may end in any byte", byComparison, "response.h", "f->phase++;\n\t\treturn c == '\\r';", "f->phase++;\n\t\treturn true;"},
	{"a 304 has a body", byComparison, "response.h", " || status == 304", ""},
}

// TestLongPlantedFaultsAreFound shows that the simulation and the comparison with Go can fail.
func TestLongPlantedFaultsAreFound(t *testing.T) {
	needLong(t)
	rigtest.NeedRoot(t)
	if output, err := runWith(t, compile(t, "shunt.c", "char LICENSE", "char LICENSE"), bySimulation+"|"+byComparison); err != nil {
		t.Fatalf("with no fault planted: %v\n%s", err, output)
	}
	finding := regexp.MustCompile(`(peer|network|actors|simulation|differential)_test.go:\d+: .*`)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			output, err := runWith(t, compile(t, m.file, m.was, m.is), m.foundBy)
			if err == nil || bytes.Contains(output, []byte("load the BPF programs")) || !finding.Match(output) {
				t.Fatalf("not found: %v\n%.2000s", err, output)
			}
			t.Logf("%.160s", finding.Find(output))
		})
	}
}

// compile builds the programs with one piece of a file replaced.
func compile(t *testing.T, file, was, is string) (object string) {
	dir := t.TempDir()
	rigtest.Must(t, os.CopyFS(dir, os.DirFS("../bpf")))
	source, err := os.ReadFile(filepath.Join(dir, file))
	rigtest.Must(t, err)
	if n := bytes.Count(source, []byte(was)); n != 1 {
		t.Fatalf("%s holds %q %d times, want once", file, was, n)
	}
	rigtest.Must(t, os.WriteFile(filepath.Join(dir, file), []byte(strings.Replace(string(source), was, is, 1)), 0o600))
	object = filepath.Join(dir, "mutant.o")
	clang := exec.CommandContext(t.Context(), rigtest.NeedTool(t, "clang-19"), "-O2", "-g", "-target", "bpfel", "-mcpu=v3", "-w",
		"-I/usr/include/x86_64-linux-gnu", "-I/usr/include/aarch64-linux-gnu", "-c", filepath.Join(dir, "shunt.c"), "-o", object)
	if output, err := clang.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return object
}

func runWith(t *testing.T, object, tests string) ([]byte, error) {
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run", tests, "-test.failfast", "-worlds", "200", "-patience", "15s")
	child.Env = append(os.Environ(), objectVar+"="+object)
	return child.CombinedOutput()
}
