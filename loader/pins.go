package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
)

var errInUse = errors.New("another agent is running in this network namespace")

// pins is a network namespace's folder of maps and links, named by the namespace's inode. Its agent
// holds a lock on it. With no folder, nothing is pinned.
type pins struct {
	dir  string
	lock *os.File
}

func ownFolder(root string) (string, error) {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/net", &namespace); err != nil {
		return "", fmt.Errorf("identify the network namespace: %w", err)
	}
	return filepath.Join(root, strconv.FormatUint(namespace.Ino, 10)), nil
}

// isOnBPFFS looks at the nearest folder that exists.
func isOnBPFFS(path string) bool {
	var info unix.Statfs_t
	if err := unix.Statfs(path, &info); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		return isOnBPFFS(filepath.Dir(path))
	}
	return info.Type == unix.BPF_FS_MAGIC
}

func openPins(root string, log *slog.Logger) (*pins, error) {
	if !isOnBPFFS(root) {
		log.Warn("the maps are not pinned, so steered connections end with the agent; mount a BPF file system", "pin-path", root)
		return &pins{}, nil
	}
	dir, err := ownFolder(root)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	// Held until this agent's folder is locked, or another that starts now would take it for stale.
	all, err := lockFolder(root, 0)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	if _, err := removeStale(root); err != nil {
		log.Warn("remove stale pins", "error", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := lockFolder(dir, unix.LOCK_NB)
	if err != nil {
		return nil, err
	}
	return &pins{dir, lock}, nil
}

func lockFolder(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|how); err != nil {
		folder.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errInUse
		}
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return folder, nil
}

// removeStale removes the folders whose agent has stopped and whose interfaces are gone.
func removeStale(root string) (removed []string, err error) {
	own, err := ownFolder(root)
	if err != nil {
		return nil, err
	}
	folders, err := os.ReadDir(root)
	for _, folder := range folders {
		dir := filepath.Join(root, folder.Name())
		if _, notOurs := strconv.ParseUint(folder.Name(), 10, 64); notOurs != nil || !folder.IsDir() {
			continue
		}
		lock, lockErr := lockFolder(dir, unix.LOCK_NB)
		if lockErr != nil {
			continue
		}
		// An inode number is reused, so even this namespace's folder may be another's.
		if !slices.ContainsFunc(pinnedLinks(dir), isAttached) && (dir != own || !hasFilters()) {
			removed, err = append(removed, dir), errors.Join(err, os.RemoveAll(dir))
		}
		lock.Close()
	}
	return removed, err
}

const linkPrefix = "link_"

func pinnedLinks(dir string) (paths []string) {
	paths, _ = fs.Glob(os.DirFS(dir), linkPrefix+"*") // The pattern is valid.
	for i, name := range paths {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

func isAttached(path string) bool {
	l, err := link.LoadPinnedLink(path, nil)
	if err != nil {
		return true // Nothing shows that it is gone.
	}
	defer l.Close()
	info, err := l.Info()
	return err != nil || info.TCX() == nil || info.TCX().Ifindex != 0
}

// path returns "" if nothing is pinned.
func (p *pins) path(name string) string {
	if p.dir == "" {
		return ""
	}
	return filepath.Join(p.dir, name)
}

// adopt returns the previous agent's map of this name, if it has the same layout.
func (p *pins) adopt(spec *ebpf.MapSpec) *ebpf.Map {
	m, err := ebpf.LoadPinnedMap(p.path(spec.Name), nil)
	if err != nil {
		return nil
	}
	if spec.Compatible(m) != nil {
		m.Close()
		return nil
	}
	return m
}

// pinMaps pins what people may want to read. Maps that hold the bytes of requests are left out.
func (p *pins) pinMaps(m *bpf.ShuntMaps) error {
	for name, pinned := range map[string]*ebpf.Map{
		bpf.ShuntMapControls: m.Controls, bpf.ShuntMapHosts: m.Hosts, bpf.ShuntMapPaths: m.Paths,
		bpf.ShuntMapCandidates: m.Candidates, bpf.ShuntMapConditions: m.Conditions, bpf.ShuntMapRules: m.Rules,
		bpf.ShuntMapBackends: m.Backends, bpf.ShuntMapEdits: m.Edits, bpf.ShuntMapFrontends: m.Frontends,
		bpf.ShuntMapEndpoints: m.Endpoints, bpf.ShuntMapSteered: m.Steered, bpf.ShuntMapTuples: m.Tuples,
		bpf.ShuntMapTallies: m.Tallies, bpf.ShuntMapHandbacks: m.Handbacks,
	} {
		if err := p.pin(name, pinned); err != nil {
			return err
		}
	}
	return nil
}

// pin replaces any map of that name.
func (p *pins) pin(name string, m *ebpf.Map) error {
	if p.dir == "" {
		return nil
	}
	// A copy of an adopted map believes that it is pinned already.
	if err := errors.Join(m.Unpin(), os.RemoveAll(p.path(name)), m.Pin(p.path(name))); err != nil {
		return fmt.Errorf("pin %s: %w", name, err)
	}
	return nil
}

func (p *pins) remove() error {
	if p.dir == "" {
		return nil
	}
	defer p.lock.Close()
	return removeFolder(p.dir)
}

func removeFolder(dir string) error {
	err := os.RemoveAll(dir)
	_ = os.Remove(filepath.Dir(dir)) // It stays while other agents use it.
	return err
}

// Cleanup removes what stopped agents left: this network namespace's programs and pins, and the pins of
// namespaces that are gone. It returns a line for each thing removed.
func Cleanup(root string) (removed []string, err error) {
	dir, err := ownFolder(root)
	if err != nil {
		return nil, err
	}
	switch lock, err := lockFolder(dir, unix.LOCK_NB); {
	case errors.Is(err, errInUse):
		return nil, errors.New("an agent is running in this network namespace; it cleans up when it stops")
	case err == nil && isOnBPFFS(dir):
		defer lock.Close()
		if err := os.RemoveAll(dir); err != nil {
			return nil, err
		}
		removed = append(removed, dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	filters, err := removeFilters()
	removed = append(removed, filters...)
	if _, missing := os.Stat(root); missing != nil || !isOnBPFFS(root) {
		return removed, err
	}
	stale, staleErr := removeStale(root)
	_ = os.Remove(root) // It stays while other agents use it.
	return append(removed, stale...), errors.Join(err, staleErr)
}
