package pattern

import "slices"

// visits is the set of the pairs of an instruction and a position that a match has tried.
// It is a bitmap in pages, since most instructions meet only a small part of a long text.
type visits struct {
	// pages holds where each page ends in bits, or 0 for one that is not yet made.
	pages                    []int32
	bits                     []uint64
	pagesPerPoint, pageWords int32
}

const (
	pagePositions = 4096
	maxPages      = 4 << 20
	maxWords      = 2 << 20
)

// reset empties the set, and is false if it would be too large.
func (v *visits) reset(points, textBytes int) bool {
	v.pagesPerPoint, v.pageWords = int32(textBytes/pagePositions+1), int32(min(textBytes/64+1, pagePositions/64))
	pages := points * int(v.pagesPerPoint)
	if pages > maxPages {
		return false
	}
	v.pages, v.bits = slices.Grow(v.pages[:0], pages)[:pages], v.bits[:0]
	clear(v.pages)
	return true
}

func (v *visits) full() bool { return len(v.bits) > maxWords }

// first adds a pair, and reports whether it is new.
func (v *visits) first(point, pos int32) bool {
	if point == noPoint {
		return true
	}
	page := &v.pages[point*v.pagesPerPoint+pos/pagePositions]
	if *page == 0 {
		v.bits = append(v.bits, make([]uint64, v.pageWords)...)
		*page = int32(len(v.bits))
	}
	word, bit := &v.bits[*page-v.pageWords+pos%pagePositions/64], uint64(1)<<(pos&63)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}
