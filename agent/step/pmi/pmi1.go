package pmi

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxLine holds any line of PMI-1, in which a message is one line of key=value words.
const maxLine = 2048

var errProtocol = errors.New("the task broke the PMI protocol")

func (t task) readLine() (map[string]string, error) {
	line, err := t.in.ReadSlice('\n')
	request := map[string]string{}
	for word := range strings.FieldsSeq(string(line)) {
		key, value, _ := strings.Cut(word, "=")
		request[key] = value
	}
	return request, err
}

func (t task) replyLine(format string, args ...any) error {
	_, err := fmt.Fprintf(t.out, "cmd="+format+"\n", args...)
	return err
}

// answerLine serves one request of PMI-1, or, if that asks for PMI-2, a whole session of it.
func (t task) answerLine() error {
	request, err := t.readLine()
	if err != nil {
		return err
	}
	switch command := cmp.Or(request["cmd"], request["mcmd"]); command {
	case "init":
		return t.initialize(request["pmi_version"])
	case "get_maxes":
		return t.replyLine("maxes kvsname_max=256 keylen_max=%d vallen_max=%d", maxKey, maxValue)
	case "get_appnum":
		return t.replyLine("appnum appnum=%d", t.appnum())
	case "get_universe_size":
		return t.replyLine("universe_size size=%d", len(t.step.NodeOfRank))
	case "get_my_kvsname":
		return t.replyLine("my_kvsname kvsname=%s", t.step.Name)
	case "put":
		if !t.store.put(request["key"], request["value"]) {
			return t.replyLine("put_result rc=-1 msg=too_large")
		}
		return t.replyLine("put_result rc=0")
	case "get":
		if value, found := t.store.get(request["key"]); found {
			return t.replyLine("get_result rc=0 value=%s", value)
		}
		return t.replyLine("get_result rc=-1 msg=no_such_key")
	case "barrier_in":
		if err := t.fence(); err != nil {
			return err
		}
		return t.replyLine("barrier_out")
	case "finalize":
		return t.replyLine("finalize_ack")
	case "abort":
		status, _ := strconv.Atoi(request["exitcode"])
		t.step.Abort(t.rank, max(status&0xff, 1), "")
		return nil
	case "publish_name", "unpublish_name", "lookup_name":
		return t.replyLine("%s_result rc=-1 info=unsupported msg=unsupported", strings.TrimSuffix(command, "_name"))
	case "spawn":
		return t.refuseSpawn()
	default:
		return errProtocol
	}
}

func (t task) initialize(version string) error {
	switch version {
	case "1":
		return t.replyLine("response_to_init pmi_version=1 pmi_subversion=1 rc=0")
	case "2":
		err := t.replyLine("response_to_init pmi_version=2 pmi_subversion=0 rc=0")
		for more := true; more && err == nil; {
			more, err = t.answerFrame()
		}
		return err
	default:
		return t.replyLine("response_to_init pmi_version=2 pmi_subversion=0 rc=-1")
	}
}

// refuseSpawn reads a request of many lines. Of several that belong together, only the last is answered.
func (t task) refuseSpawn() error {
	var total, soFar string
	for {
		line, err := t.readLine()
		if err != nil {
			return err
		}
		total, soFar = cmp.Or(line["totspawns"], total), cmp.Or(line["spawnssofar"], soFar)
		if _, end := line["endcmd"]; end && soFar == total {
			return t.replyLine("spawn_result rc=-1")
		}
	}
}
