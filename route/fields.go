package route

import "strings"

// IsHopByHop reports whether a field describes one connection and so is never forwarded as it is.
func IsHopByHop(name string) bool {
	switch len(name) {
	case 2:
		return EqualFold(name, "te")
	case 7:
		return EqualFold(name, "upgrade")
	case 10:
		return EqualFold(name, "connection") || EqualFold(name, "keep-alive")
	case 14:
		return EqualFold(name, "http2-settings")
	case 16, 17, 18, 19:
		return oneOf(name, "proxy-connection", "transfer-encoding", "proxy-authenticate", "proxy-authorization")
	}
	return false
}

// IsForwarding reports whether a field claims to tell who the client is. Some backends read an
// underscore as a hyphen, so those spellings count.
func IsForwarding(name string) bool {
	const family = "x-forwarded-"
	if len(name) < len("x-real-ip") || name[1] != '-' && name[1] != '_' {
		return EqualFold(name, "forwarded")
	}
	if initial := name[2] | 0x20; initial != 'f' && initial != 'r' {
		return false
	}
	name = strings.ReplaceAll(name, "_", "-")
	return oneOf(name, "x-real-ip") || oneOf(name[:min(len(name), len(family))], family)
}

// DropFields removes fields by name, in place. slices.DeleteFunc would copy each one to test it.
func DropFields(fields []Field, drops func(name string) bool) []Field {
	kept := 0
	for i := range fields {
		if !drops(fields[i].Name) {
			if kept != i {
				fields[kept] = fields[i]
			}
			kept++
		}
	}
	return fields[:kept]
}

func oneOf(name string, names ...string) bool {
	for _, n := range names {
		if EqualFold(n, name) {
			return true
		}
	}
	return false
}
