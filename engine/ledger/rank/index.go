package rank

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"keel/engine/code/disk"
	"keel/engine/code/graph"
	"keel/engine/code/parallel"
	"keel/engine/code/wire"
	"keel/engine/ledger/cache"
	"keel/policy/record"
)

// maxFileBytes leaves out what is generated, or data. Such a file is found by its path.
const maxFileBytes = 300 << 10

// bag is the terms of a text: sorted 32-bit words, each a term's hash above five bits that count it.
// As a string, it is read from the cache with no copy.
type bag string

const countBits, mostCounted = 5, 1<<5 - 1

func hash(term string) uint32 { return uint32(xxhash.Sum64String(term)) >> countBits }

func (b bag) size() int { return len(b) / 4 }

func (b bag) at(i int) uint32 {
	return uint32(b[4*i]) | uint32(b[4*i+1])<<8 | uint32(b[4*i+2])<<16 | uint32(b[4*i+3])<<24
}

func (b bag) count(term uint32) int {
	if i := sort.Search(b.size(), func(i int) bool { return b.at(i)>>countBits >= term }); i < b.size() && b.at(i)>>countBits == term {
		return int(b.at(i) & mostCounted)
	}
	return 0
}

// termsOf gives the stem of each word of an identifier, and where it has several, the whole as well.
func termsOf(identifier string) (terms []uint32) {
	for word := range record.Words(identifier) {
		terms = append(terms, hash(record.Stem(strings.ToLower(word))))
	}
	if len(terms) > 1 {
		terms = append(terms, whole(identifier))
	}
	return terms
}

// whole is the term of parse_body, parse-body and ParseBody alike.
func whole(identifier string) uint32 {
	var joined strings.Builder
	for word := range record.Words(identifier) {
		joined.WriteString(word)
	}
	return hash(record.Stem(strings.ToLower(joined.String())))
}

func outsideIdentifier(r rune) bool {
	return r < 0x80 && r != '_' && r != '-' && (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9')
}

// bagger makes bags. It remembers each identifier's terms, since a repository repeats them.
type bagger struct {
	terms  map[string][]uint32
	counts map[uint32]uint32
	buffer []byte
}

func (b *bagger) of(text string) bag {
	if b.terms == nil || len(b.terms) > 200_000 {
		b.terms, b.counts = map[string][]uint32{}, map[uint32]uint32{}
	}
	clear(b.counts)
	for identifier := range strings.FieldsFuncSeq(text, outsideIdentifier) {
		terms, known := b.terms[identifier]
		if !known && len(identifier) <= 80 {
			terms = termsOf(identifier)
			b.terms[strings.Clone(identifier)] = terms
		}
		for _, term := range terms {
			b.counts[term]++
		}
	}
	packed := make([]byte, 0, 4*len(b.counts))
	for _, term := range slices.Sorted(maps.Keys(b.counts)) {
		packed = binary.LittleEndian.AppendUint32(packed, term<<countBits|min(b.counts[term], mostCounted))
	}
	return bag(packed)
}

// entry is a file or a commit's subject, as it was when its stamp was taken.
type entry struct {
	stamp              uint64
	text, name, folder bag
}

// index gives the entries of the query's files and commits. It reads only what has changed since it last ran.
func index(q Query) (files, subjects []entry) {
	path := cache.Path(q.CacheDir, "terms", "1", q.Root)
	r := cache.Load(path)
	count := r.Count()
	held := make(map[string]entry, count)
	for range count {
		key := r.Text()
		held[key] = entry{r.Hash(), bag(r.Text()), bag(r.Text()), bag(r.Text())}
	}
	if r.Damaged {
		clear(held)
	}
	keys := slices.Clone(q.Files)
	for _, c := range q.Commits {
		keys = append(keys, c.ID)
	}
	entries, read := make([]entry, len(keys)), disk.Reader(q.Root)
	var changed atomic.Int64
	parallel.For(len(keys), func(b *bagger, i int) {
		var e entry
		var info os.FileInfo
		if e.stamp = 1; i < len(q.Files) {
			if info, _ = os.Lstat(q.Root + "/" + keys[i]); info != nil {
				e.stamp = uint64(info.ModTime().UnixNano()) ^ uint64(info.Size())<<40
			}
		}
		if entries[i] = held[keys[i]]; entries[i].stamp == e.stamp {
			return
		}
		changed.Add(1)
		if i >= len(q.Files) {
			e.text = b.of(q.Commits[i-len(q.Files)].Subject)
		} else if e.name, e.folder = b.of(stemOf(keys[i])), b.of(keys[i]); info != nil && info.Size() <= maxFileBytes {
			if b.buffer, _ = read(keys[i], graph.Regular, b.buffer[:0]); !bytes.Contains(b.buffer, []byte{0}) {
				e.text = b.of(string(b.buffer))
			}
		}
		entries[i] = e
	})
	// To read a few files again is quicker than to save them all.
	if int(changed.Load()) > len(keys)/200 {
		var w wire.Writer
		w.Int(len(keys))
		for i, e := range entries {
			w.Text(keys[i])
			w.Hash(e.stamp)
			for _, b := range [...]bag{e.text, e.name, e.folder} {
				w.Text(string(b))
			}
		}
		cache.Save(path, w)
	}
	return entries[:len(q.Files)], entries[len(q.Files):]
}

// stemOf is a file's name without its extensions, or its folder's where the name says nothing.
func stemOf(file string) string {
	parts := strings.Split(file, "/")
	stem, _, _ := strings.Cut(strings.TrimLeft(parts[len(parts)-1], "."), ".")
	if len(parts) > 1 && slices.Contains([]string{"index", "__init__", "mod", "main"}, stem) {
		return parts[len(parts)-2]
	}
	return stem
}
