// Package ethtool reads and sets an interface's offloads, in the calling thread's network namespace.
package ethtool

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// request is a struct ifreq that points to a struct ethtool_value.
type request struct {
	device [unix.IFNAMSIZ]byte
	value  *value
	_      [16]byte
}

type value struct{ command, data uint32 }

// Switch runs one of the commands that get or set a single feature, such as unix.ETHTOOL_GTSO.
func Switch(device string, command uint32, on bool) (isOn bool, err error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	r := request{value: &value{command: command}}
	if copy(r.device[:], device); on {
		r.value.data = 1
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&r))); errno != 0 {
		return false, errno
	}
	return r.value.data != 0, nil
}
