// Package wire is the binary form of the index's cache. It is built for loading
// speed: a string read from it shares the input's memory.
package wire

import "encoding/binary"

// Writer appends values to its bytes.
type Writer struct{ Bytes []byte }

// Int writes a count or another small number that is not negative.
func (w *Writer) Int(n int) { w.Bytes = binary.AppendUvarint(w.Bytes, uint64(n)) }

// Bool writes a truth value.
func (w *Writer) Bool(b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Hash writes 64 bits.
func (w *Writer) Hash(n uint64) { w.Bytes = binary.LittleEndian.AppendUint64(w.Bytes, n) }

// Text writes a string.
func (w *Writer) Text(s string) {
	w.Int(len(s))
	w.Bytes = append(w.Bytes, s...)
}

// Texts writes a list of strings.
func (w *Writer) Texts(list []string) {
	w.Int(len(list))
	for _, s := range list {
		w.Text(s)
	}
}

// Reader takes values in the order in which they were written.
// Past the end of its input it gives zeros, and sets Damaged.
type Reader struct {
	Rest    string
	Damaged bool
}

func (r *Reader) take(n int) string {
	if n < 0 || n > len(r.Rest) {
		r.Rest, r.Damaged = "", true
		return ""
	}
	s := r.Rest[:n]
	r.Rest = r.Rest[n:]
	return s
}

// Int reads a number.
func (r *Reader) Int() int {
	n := 0
	for i := 0; i < len(r.Rest) && i < 8; i++ {
		n |= int(r.Rest[i]&0x7f) << (7 * i)
		if r.Rest[i] < 0x80 {
			r.Rest = r.Rest[i+1:]
			return n
		}
	}
	r.Rest, r.Damaged = "", true
	return 0
}

// Count reads the length of a list, which cannot exceed the bytes that are left.
func (r *Reader) Count() int {
	n := r.Int()
	if n > len(r.Rest) {
		r.Rest, r.Damaged = "", true
		return 0
	}
	return n
}

// Bool reads a truth value.
func (r *Reader) Bool() bool { return r.Int() != 0 }

// Hash reads 64 bits.
func (r *Reader) Hash() uint64 {
	var b [8]byte
	copy(b[:], r.take(len(b)))
	return binary.LittleEndian.Uint64(b[:])
}

// Text reads a string.
func (r *Reader) Text() string { return r.take(r.Int()) }

// Texts reads a list of strings.
func (r *Reader) Texts() []string {
	n := r.Count()
	if n == 0 {
		return nil
	}
	list := make([]string, n)
	for i := range list {
		list[i] = r.Text()
	}
	return list
}

// PutWords writes a list of 32-bit values.
func PutWords[T ~uint32](w *Writer, words []T) {
	w.Int(len(words))
	for _, word := range words {
		w.Bytes = binary.LittleEndian.AppendUint32(w.Bytes, uint32(word))
	}
}

// Words reads a list of 32-bit values into the front of space, so that many lists share one allocation.
func Words[T ~uint32](r *Reader, space *[]T) []T {
	n := min(r.Count(), len(*space))
	words, data := (*space)[:n:n], r.take(4*n)
	*space = (*space)[n:]
	for i := range len(data) / 4 {
		b := data[4*i : 4*i+4]
		words[i] = T(b[0]) | T(b[1])<<8 | T(b[2])<<16 | T(b[3])<<24
	}
	return words
}
