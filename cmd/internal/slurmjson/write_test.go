package slurmjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

type sample struct {
	Text   string       `json:"text"`
	None   []string     `json:"none"`
	Absent *Number      `json:"absent"`
	Whole  float64      `json:"whole"`
	Later  int          `json:"later" since:"43"`
	Items  List[uint32] `json:"items"`
	Empty  struct{}     `json:"empty"`
	Envelope
}

func TestWrite(t *testing.T) {
	response := &sample{Text: "é\"\n\u202e\xff", Whole: 2, Items: ListOf([]uint32{1, 2}, func(n uint32) uint32 { return n * n })}
	var compact, pretty, indented bytes.Buffer
	if err := errors.Join(Write(&compact, response, 42, Compact), Write(&pretty, response, 42, Pretty)); err != nil {
		t.Fatal(err)
	}
	want := `{"text":"é\"\n\u202e\ufffd","none":[],"absent":null,"whole":2.0,"items":[1,4],"empty":{},"meta":`
	if !strings.HasPrefix(compact.String(), want) {
		t.Errorf("got %s\nwant %s", &compact, want)
	}
	if err := json.Indent(&indented, compact.Bytes(), "", "  "); err != nil || indented.String() != pretty.String() {
		t.Errorf("%v: got %s\nwant %s", err, &pretty, &indented)
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, errors.New("closed") }

func TestWriteStopsWhenTheReaderHasGone(t *testing.T) {
	endless := func(yield func(uint32) bool) {
		for more := true; more; {
			more = yield(1)
		}
	}
	if err := Write(closedPipe{}, &sample{Items: endless}, Latest, Compact); err == nil {
		t.Error("there was no error")
	}
}

func TestNumberTakesEachForm(t *testing.T) {
	for text, want := range map[string]Number{
		`5`: Set(5), `5.0`: Set(5), `"5"`: Set(5), `0`: Set(0), `null`: {}, `"UNLIMITED"`: Infinite(), `{}`: {},
		`{"number":5}`: Set(5), `{"set":true,"number":5}`: Set(5), `{"set":true}`: Set(0), `{"set":false,"number":5}`: {},
		`{"set":true,"infinite":true,"number":5}`: Infinite(),
	} {
		got := Set(9)
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s gives %+v and %v, want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{`-1`, `1.5`, `1e99`, `true`, `[]`, `"five"`, `{"number":-1}`, `{"set":"yes"}`} {
		if err := json.Unmarshal([]byte(text), new(Number)); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
}
