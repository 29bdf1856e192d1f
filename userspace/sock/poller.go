package sock

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	inputEvents = unix.EPOLLIN | unix.EPOLLPRI | unix.EPOLLRDHUP
	// After these, a read may stop short of what the socket has to tell.
	barrierEvents = unix.EPOLLPRI | unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	outputEvents  = unix.EPOLLOUT | unix.EPOLLHUP | unix.EPOLLERR
)

const (
	// crowdPerThread is how many goroutines a round must wake for each thread, to allow spare rounds.
	crowdPerThread = 4
	// maxSpareRounds lets the run queue empty. Until it does, Go hears of no new connection.
	maxSpareRounds = 4
)

// poller tells descriptors of their sockets' events. Go's own forgets them between reads, so it needs a
// read that finds nothing before each wait: a system call in vain. This one is a single goroutine, which
// waits in Go's.
type poller struct {
	fd int
	// spareRounds is how many more catchUp may run.
	spareRounds atomic.Int32

	// polling admits one round at a time. begun and done count them.
	polling     sync.Mutex
	begun, done atomic.Uint64
	events      [128]unix.EpollEvent

	mu sync.Mutex
	// watched is indexed by file descriptor. An event that reaches a number's next owner costs it a read.
	watched []*descriptor
}

// sharedPoller is started by the first Listen or Dial, so that nothing can fail later for want of it.
var sharedPoller struct {
	starting sync.Mutex
	*poller
}

func startPoller() error {
	sharedPoller.starting.Lock()
	defer sharedPoller.starting.Unlock()
	if sharedPoller.poller != nil {
		return nil
	}
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true)                           // It cannot fail, and makes Go poll the file.
	raw, _ := os.NewFile(uintptr(fd), "epoll").SyscallConn() // It fails only for a nil file.
	sharedPoller.poller = &poller{fd: fd}
	go sharedPoller.run(raw)
	return nil
}

func (p *poller) run(self syscall.RawConn) {
	crowd := crowdPerThread * runtime.GOMAXPROCS(0)
	panic(self.Read(func(uintptr) bool {
		p.polling.Lock()
		defer p.polling.Unlock()
		if p.round() > crowd {
			p.spareRounds.Store(maxSpareRounds)
		} else {
			p.spareRounds.Store(0)
		}
		return false
	}))
}

// round reports every event so far, and returns their number. The caller holds polling.
func (p *poller) round() (count int) {
	defer p.done.Store(p.begun.Add(1))
	for {
		n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), uintptr(len(p.events)), 0, 0, 0)
		if errno != 0 {
			panic(errno) // It does not wait, so nothing can interrupt it.
		}
		count += int(n)
		if p.dispatch(p.events[:n]); int(n) < len(p.events) && (n > 0 || p.isEmpty()) {
			return count
		}
	}
}

// isEmpty confirms that there is no event. epoll_pwait looks without a lock, and can miss them all while
// Go's poller is looking too.
func (p *poller) isEmpty() bool {
	self, noWait := unix.PollFd{Fd: int32(p.fd), Events: unix.POLLIN}, unix.Timespec{}
	n, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&self)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return n == 0 && errno == 0
}

// catchUp reports every event that came before the call, or returns false if too few callers would share
// the price. It lets the others run first, so that one round serves them all. Their writes then follow
// each other closely too, which wakes a backend once for many requests.
func (p *poller) catchUp() bool {
	if p.spareRounds.Load() <= 0 {
		return false
	}
	before := p.begun.Load()
	runtime.Gosched()
	if p.done.Load() > before {
		return true
	}
	p.polling.Lock()
	defer p.polling.Unlock()
	if p.done.Load() <= before {
		p.spareRounds.Add(-1)
		p.round()
	}
	return true
}

// Yield lets other goroutines run, and under load also those whose input has arrived since the last round.
// It waits for nothing.
func Yield() {
	sharedPoller.catchUp()
	runtime.Gosched()
}

func (p *poller) dispatch(events []unix.EpollEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range events {
		if d := p.watched[events[i].Fd]; d != nil {
			d.notify(events[i].Events)
		}
	}
}

// watch starts to report a socket's events, or changes which.
func (p *poller) watch(d *descriptor, events uint32) error {
	fd, operation := int(d.fd), unix.EPOLL_CTL_ADD
	p.mu.Lock()
	if more := fd + 1 - len(p.watched); more > 0 {
		p.watched = append(p.watched, make([]*descriptor, more)...)
	}
	if p.watched[fd] == d {
		operation = unix.EPOLL_CTL_MOD
	}
	p.watched[fd] = d
	p.mu.Unlock()
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// forget precedes closing, which ends the kernel's watch.
func (p *poller) forget(d *descriptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watched[d.fd] = nil
}
