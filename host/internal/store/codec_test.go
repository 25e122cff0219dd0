package store

import (
	"fmt"
	"strings"
	"testing"
)

func TestCodecTellsANewerRecordFromADamagedOne(t *testing.T) {
	type note struct {
		Format int    `json:"format"`
		Text   string `json:"text"`
	}
	codec := Codec[note]{Noun: "note", Newest: 1, FormatOf: func(n *note) int { return n.Format }}
	for stored, want := range map[string]string{
		`{"format":1,"text":"a","more":1}`: "<nil>",
		`{"format":2,"text":["a"]}`:        "newer toolgate",
		`{"format":1,"text":["a"]}`:        "damaged",
		`{"text":"a"}`:                     "no format",
	} {
		notes, err := codec.DecodeValues(map[string][]byte{"key": []byte(stored)}, nil)
		if !strings.Contains(fmt.Sprint(err), want) || (err == nil) != (len(notes) == 1) {
			t.Errorf("%s: got %v and %v, want %q", stored, notes, err, want)
		}
	}
}
