// Package e2e tests the real binary in network namespaces, with the kernel lanes on and off.
// docs/testing.md says how to run it.
package e2e

import (
	"flag"
	"log"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/test/internal/fixture"
)

var (
	long     = flag.Bool("long", false, "also run the slow tests, whose names begin with TestLong")
	soakTime = flag.Duration("soak", 20*time.Minute, "length of TestLongSoak; the pools take about a minute to fill")
	cgroups  = flag.String("cgroups", "", "a cgroup v2 folder in which tests may make groups with a memory limit")
)

// shunt is the binary under test.
var shunt string

func TestMain(m *testing.M) {
	// Most tests spend their time waiting, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	flag.Parse()
	path, remove, err := fixture.Binary()
	if err != nil {
		log.Fatal(err)
	}
	defer remove()
	shunt = path
	m.Run()
}

func needLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("slow: run by make test-long")
	}
}
