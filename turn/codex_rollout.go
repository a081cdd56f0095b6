package turn

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"keel/policy"
)

// A rollout follows the file in which codex stores the turn's conversation. Only there does
// it name the model and count each request: its output has one total, after a turn that succeeds.
type rollout struct {
	*record
	entries events[rolloutEntry]
	path    string
	offset  int64
	// compacted says that codex replaced earlier messages with a summary.
	compacted bool
}

type rolloutEntry struct {
	Type    string `json:"type"`
	Payload struct {
		Model string      `json:"model"`
		Usage codexTokens `json:"usage"`
	} `json:"payload"`
}

func newRollout(record *record) *rollout {
	r := &rollout{record: record}
	r.entries = events[rolloutEntry]{handle: r.read, skipped: func(string) {}}
	return r
}

func (r *rollout) read(entry rolloutEntry) {
	switch entry.Type {
	case "turn_context":
		r.result.Model = cmp.Or(entry.Payload.Model, r.result.Model)
	case "token_usage_record":
		r.use(r.result.Usage.Plus(r.price(r.result.Model, entry.Payload.Usage.since(policy.Usage{}))))
	case "compacted":
		r.compacted = true
	}
}

// skipEarlierTurns is called before a conversation is resumed.
func (r *rollout) skipEarlierTurns() {
	r.path = r.find()
	if info, err := os.Stat(r.path); err == nil {
		r.offset = info.Size()
	}
}

// follow reads what was added since the last call.
func (r *rollout) follow() {
	if r.path == "" && r.spec.Conversation.ID == "" {
		r.path = r.find()
	}
	file, err := os.Open(r.path)
	if err != nil {
		return
	}
	defer file.Close()
	if size, err := file.Seek(0, io.SeekEnd); err == nil && size > r.offset {
		added, _ := io.Copy(&r.entries, io.NewSectionReader(file, r.offset, size-r.offset))
		r.offset += added
		r.heard = time.Now()
	}
}

// find looks in the folder of the day on which the conversation began, which its id tells but for the time zone.
func (r *rollout) find() string {
	id, err := uuid.Parse(r.result.Conversation.ID)
	if err != nil {
		return ""
	}
	began := time.Unix(id.Time().UnixTime()).UTC()
	for _, days := range []int{0, -1, 1} {
		dir := filepath.Join(codexHome(r.spec.Env), "sessions", began.AddDate(0, 0, days).Format("2006/01/02"))
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if strings.HasSuffix(file.Name(), id.String()+".jsonl") {
				return filepath.Join(dir, file.Name())
			}
		}
	}
	return ""
}
