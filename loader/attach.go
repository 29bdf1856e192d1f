package loader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/bpf"
)

// hook is one direction of an interface.
type hook struct {
	name   string
	tcx    ebpf.AttachType
	parent uint32
}

// Ingress comes first: egress learns wires, and must not do so where their packets would not be translated.
var hooks = []hook{
	{"ingress", ebpf.AttachTCXIngress, netlink.HANDLE_MIN_INGRESS},
	{"egress", ebpf.AttachTCXEgress, netlink.HANDLE_MIN_EGRESS},
}

// attacher keeps the programs on the namespace's Ethernet interfaces.
type attacher struct {
	programs  *bpf.ShuntPrograms
	pins      *pins
	log       *slog.Logger
	attached  map[int][]io.Closer
	shortcuts shortcuts
}

// ethernets leaves out the ports of a bridge or a bond, whose packets are seen on its own interface.
func ethernets() ([]netlink.Link, error) {
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) { // The change that interrupted it is announced.
		return nil, fmt.Errorf("list the interfaces: %w", err)
	}
	return slices.DeleteFunc(links, func(l netlink.Link) bool { return l.Attrs().EncapType != "ether" || l.Attrs().MasterIndex != 0 }), nil
}

func (a *attacher) sync() error {
	links, err := ethernets()
	if err != nil {
		return err
	}
	if a.attached == nil {
		a.attached = map[int][]io.Closer{}
	}
	for index := range a.attached {
		// Asked one by one, since a list that was interrupted may lack an interface that is in use.
		l, lookupErr := netlink.LinkByIndex(index)
		if errors.As(lookupErr, new(netlink.LinkNotFoundError)) || lookupErr == nil && l.Attrs().MasterIndex != 0 {
			_ = a.detach(index) // It fails if the filters went with the interface.
		}
	}
	for _, l := range links {
		if a.attached[l.Attrs().Index] == nil {
			err = errors.Join(err, a.attach(l))
		}
	}
	a.shortcuts.consider(links)
	a.shortcuts.update(a.attached)
	return err
}

func (a *attacher) attach(l netlink.Link) error {
	index := l.Attrs().Index
	for i, program := range []*ebpf.Program{a.programs.ShuntIngress, a.programs.ShuntEgress} {
		attachment, err := a.attachTCX(index, hooks[i], program)
		if errors.Is(err, ebpf.ErrNotSupported) {
			attachment, err = attachFilter(l, hooks[i], program)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("attach to %s: %w", l.Attrs().Name, err), a.detach(index))
		}
		a.attached[index] = append(a.attached[index], attachment)
	}
	a.log.Debug("attached", "interface", l.Attrs().Name)
	return nil
}

// pinnedLink outlives a crash of the agent, but not Close.
type pinnedLink struct{ link.Link }

func (l pinnedLink) Close() error { return errors.Join(l.Unpin(), l.Link.Close()) }

// attachTCX takes over the previous agent's link if there is one, so that no packet is missed.
func (a *attacher) attachTCX(index int, h hook, program *ebpf.Program) (io.Closer, error) {
	path := a.pins.path(fmt.Sprint(linkPrefix, index, "_", h.name))
	if old, err := link.LoadPinnedLink(path, nil); err == nil {
		if old.Update(program) == nil {
			return pinnedLink{old}, nil
		}
		if err := (pinnedLink{old}).Close(); err != nil {
			return nil, err
		}
	}
	l, err := link.AttachTCX(link.TCXOptions{Interface: index, Program: program, Attach: h.tcx, Anchor: link.Head()})
	if err != nil || path == "" {
		return l, err
	}
	if err := l.Pin(path); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return pinnedLink{l}, nil
}

func (a *attacher) detach(index int) (err error) {
	for _, attachment := range slices.Backward(a.attached[index]) {
		err = errors.Join(err, attachment.Close())
	}
	delete(a.attached, index)
	return err
}

func (a *attacher) close() (err error) {
	for index := range a.attached {
		err = errors.Join(err, a.detach(index))
	}
	return err
}

// watchNetwork signals changes of interfaces, addresses and routes.
func watchNetwork(ctx context.Context) (<-chan struct{}, error) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK,
		unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("watch the interfaces: %w", err)
	}
	context.AfterFunc(ctx, socket.Close)
	changed := make(chan struct{}, 1)
	go func() {
		for {
			// Any other error is an overrun, which also means that something changed.
			if _, _, err := socket.Receive(); ctx.Err() != nil || errors.Is(err, os.ErrClosed) {
				return
			}
			signal(changed)
		}
	}()
	return changed, nil
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
