package controller

import "slices"

// delta is a change to a sorted list in which no two items compare equal. Its own lists have the same order.
type delta[T any] struct{ gone, added []T }

func (d *delta[T]) remove(item T) { d.gone = append(d.gone, item) }
func (d *delta[T]) add(item T)    { d.added = append(d.added, item) }

func (d *delta[T]) empty() bool { return len(d.gone)+len(d.added) == 0 }

// apply returns an edited copy. It searches for the changed items, and copies the others in blocks.
func (d *delta[T]) apply(list []T, compare func(a, b T) int) []T {
	gone, added := d.gone, d.added
	edited := make([]T, 0, len(list)-len(gone)+len(added))
	for len(gone)+len(added) > 0 {
		if len(added) == 0 || len(gone) > 0 && compare(gone[0], added[0]) <= 0 {
			at, _ := slices.BinarySearchFunc(list, gone[0], compare)
			edited, list, gone = append(edited, list[:at]...), list[at+1:], gone[1:]
		} else {
			at, _ := slices.BinarySearchFunc(list, added[0], compare)
			edited, list, added = append(append(edited, list[:at]...), added[0]), list[at:], added[1:]
		}
	}
	return append(edited, list...)
}
