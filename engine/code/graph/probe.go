package graph

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// probe is the hash of a question that linking asked. A collision only costs a needless link.
type probe uint32

type question uint64

const (
	askFile question = iota + 1
	askFolder
	askIn
	askUnder
	askNamed
	askDeclaring
	askFacts
	askContent
	askMemo
)

func (q question) about(subject string) probe {
	if q == askFile {
		// One probe serves all the extensions that a resolver tries.
		name := strings.LastIndexByte(subject, '/') + 2
		if dot := strings.IndexByte(subject[min(name, len(subject)):], '.'); dot >= 0 {
			subject = subject[:name+dot]
		}
	}
	return probe((xxhash.Sum64String(subject) + uint64(q)) * 0x9e3779b97f4a7c15 >> 32)
}

// memo is what one shared computation asked. The cache does not keep its value.
type memo struct {
	key    uint64
	probes []probe
	value  any
}

func (m memo) probe() probe { return probe(m.key) ^ probe(askMemo) }

// probeSet holds the questions whose answers have changed.
type probeSet struct {
	// filter spares nearly every probe of the graph a look-up in exact.
	filter [1 << 10]uint64
	exact  map[probe]struct{}
}

func (s *probeSet) add(p probe) {
	s.filter[p>>22] |= 1 << (p & 63)
	s.exact[p] = struct{}{}
}

func (s *probeSet) touches(probes []probe) bool {
	for _, p := range probes {
		if s.filter[p>>22]&(1<<(p&63)) != 0 {
			if _, ok := s.exact[p]; ok {
				return true
			}
		}
	}
	return false
}

// distinct sorts list in place, and returns a copy without repeats.
func distinct[T ~uint32 | ~string](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	slices.Sort(list)
	return slices.Clone(slices.Compact(list))
}
