package rig

import (
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/shunt-gateway/shunt/internal/ethtool"
)

func (ns *Namespace) onLink(device, action string, f func(netlink.Link) error) error {
	err := ns.Do(func() error {
		link, err := netlink.LinkByName(device)
		if err != nil {
			return err
		}
		return f(link)
	})
	if err != nil {
		return fmt.Errorf("%s %s: %w", action, device, err)
	}
	return nil
}

// SetMTU sets the MTU of one end of a link.
func (ns *Namespace) SetMTU(device string, mtu int) error {
	return ns.onLink(device, "set MTU of", func(link netlink.Link) error { return netlink.LinkSetMTU(link, mtu) })
}

// SetOffload does what `ethtool -K DEVICE tx off rx off sg off tso off gso off` does, or undoes it.
func (ns *Namespace) SetOffload(device string, on bool) error {
	return ns.onLink(device, "set offload on", func(netlink.Link) error {
		for _, command := range []uint32{unix.ETHTOOL_STXCSUM, unix.ETHTOOL_SRXCSUM, unix.ETHTOOL_SSG, unix.ETHTOOL_STSO, unix.ETHTOOL_SGSO} {
			if _, err := ethtool.Switch(device, command, on); err != nil {
				return err
			}
		}
		return nil
	})
}
