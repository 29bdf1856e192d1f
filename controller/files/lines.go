package files

import "slices"

// lines maps an object's fields to the lines of its document, in eight bytes each, so that neither the
// text nor its tree has to be kept. The first entry is the object's own.
type lines []fieldLine

type fieldLine struct {
	path pathHash
	line int32
}

// pathHash is FNV-1a of a path in the form ".spec.rules.0".
type pathHash uint32

const rootPath pathHash = 2166136261

func (h pathHash) with(char byte) pathHash { return (h ^ pathHash(char)) * 16777619 }

func (l *lines) add(parent pathHash, name string, line int) pathHash {
	path := parent.with('.')
	for i := range len(name) {
		path = path.with(name[i])
	}
	*l = append(*l, fieldLine{path, int32(line)})
	return path
}

// share returns one copy for all the objects that are laid out alike, as generated ones are.
func (d *decoder) share(l lines) lines {
	var hash uint64
	for _, entry := range l {
		hash = hash*31 + uint64(entry.path) + uint64(entry.line)<<32
	}
	if known, ok := d.layouts.Load(hash); ok && slices.Equal(known.(lines), l) {
		return known.(lines)
	}
	l = slices.Clone(l)
	d.layouts.Store(hash, l)
	return l
}

// find returns the line of the longest start of a path such as "spec.rules[0].name" that is written.
func (l lines) find(field string) int {
	line, path := l[0].line, rootPath.with('.')
	for _, char := range []byte(field + ".") {
		switch char {
		case ']':
		case '.', '[':
			for _, entry := range l {
				if entry.path == path {
					line = entry.line
					break
				}
			}
			path = path.with('.')
		default:
			path = path.with(char)
		}
	}
	return int(line)
}
