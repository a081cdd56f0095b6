package graph

import (
	"keel/engine/code/source"
	"keel/engine/code/wire"
)

// encodeFacts packs facts into one string, which is small, cheap to compare, and free of pointers.
func encodeFacts(w *wire.Writer, f source.Facts) string {
	w.Bytes = w.Bytes[:0]
	w.Texts(distinct(f.Declares))
	w.Int(len(f.Refs))
	for _, ref := range f.Refs {
		w.Int(int(ref.Kind))
		w.Text(ref.Text)
		w.Texts(ref.Names)
	}
	w.Int(int(f.Flags))
	w.Texts(distinct(f.Exports))
	w.Texts(distinct(f.Paths))
	w.Bool(f.ReadsFiles)
	w.Bool(f.RunsCode)
	return string(w.Bytes)
}

func declarations(facts string) []string {
	r := wire.Reader{Rest: facts}
	return r.Texts()
}

func decodeFacts(facts string) source.Facts {
	r := wire.Reader{Rest: facts}
	f := source.Facts{Declares: r.Texts(), Refs: make([]source.Ref, r.Count())}
	for i := range f.Refs {
		f.Refs[i] = source.Ref{Kind: uint8(r.Int()), Text: r.Text(), Names: r.Texts()}
	}
	f.Flags, f.Exports, f.Paths = uint32(r.Int()), r.Texts(), r.Texts()
	f.ReadsFiles, f.RunsCode = r.Bool(), r.Bool()
	return f
}
