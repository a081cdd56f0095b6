package java

import "bytes"

// nameSet collects distinct names into one text, each followed by a space. A map would
// allocate for each name, and a source file has dozens.
type nameSet struct {
	text []byte
	// slots holds one more than the offset in text of the latest name with each hash.
	// A collision only lets a name in twice.
	slots [1024]int32
}

// add says whether the name was taken as new.
func (n *nameSet) add(name []byte) bool {
	hash := uint32(len(name))
	for _, c := range name[max(len(name)-6, 0):] {
		hash = hash*31 + uint32(c)
	}
	hash = (hash + uint32(name[0])<<8 + uint32(name[len(name)/2])<<16) * 0x9E3779B1 >> 22
	slot := &n.slots[hash]
	for probe := uint32(1); *slot != 0 && probe < 4; probe++ {
		if known := n.text[*slot-1:]; bytes.HasPrefix(known, name) && known[len(name)] == ' ' {
			return false
		}
		slot = &n.slots[(hash+probe)%uint32(len(n.slots))]
	}
	if n.text == nil {
		n.text = make([]byte, 0, 512)
	}
	*slot = int32(len(n.text)) + 1
	n.text = append(append(n.text, name...), ' ')
	return true
}
