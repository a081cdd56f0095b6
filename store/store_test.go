package store

import (
	"strings"
	"testing"

	"keel/policy"
)

func TestTextSurvivesWhateverItHolds(t *testing.T) {
	s, err := Open(t.Context(), t.TempDir()+"/a folder? #1")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	const text = "'); DROP TABLE sessions; -- \x00 ? ?0 \\ é"
	session := policy.Session{Brief: policy.Brief{Goal: text}, Case: policy.Case{ID: "one", End: policy.Done}}
	err = s.Update(t.Context(), func(tx Tx) error {
		if err := tx.Create(t.Context(), session); err != nil {
			return err
		}
		return tx.Save(t.Context(), &session, []policy.Event{{Kind: policy.Noted, Text: text}})
	})
	if err != nil {
		t.Fatal(err)
	}
	stored, err := s.Session(t.Context(), "one")
	log, logErr := s.Events(t.Context(), "one", Selection{})
	if err != nil || logErr != nil || stored.Goal != text || log[0].Text != text {
		t.Errorf("got back %q and %+v (%v, %v)", stored.Goal, log, err, logErr)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	_, err = s.writer.ExecContext(t.Context(), "INSERT INTO versions VALUES (9999)")
	if closeErr := s.Close(); err != nil || closeErr != nil {
		t.Fatal(err, closeErr)
	}
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "upgrade keel") {
		t.Errorf("opening gave %v", err)
	}
}
