package pmi

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A message of PMI-2 is its length in six characters, then pairs of the form key=value; in which a
// semicolon that belongs to the value is doubled.
const (
	lengthWidth = 6
	maxFrame    = 64 << 10
)

func (t task) readFrame() (map[string]string, error) {
	header := make([]byte, lengthWidth)
	if _, err := io.ReadFull(t.in, header); err != nil {
		return nil, err
	}
	length, err := strconv.Atoi(strings.TrimSpace(string(header)))
	if err != nil || length < 0 || length > maxFrame {
		return nil, errProtocol
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(t.in, body); err != nil {
		return nil, err
	}
	// A NUL, which a client's C strings cannot hold, stands in for a value's semicolon meanwhile.
	request := map[string]string{}
	for pair := range strings.SplitSeq(strings.ReplaceAll(string(body), ";;", "\x00"), ";") {
		key, value, _ := strings.Cut(pair, "=")
		request[key] = strings.ReplaceAll(value, "\x00", ";")
	}
	return request, nil
}

func pair(key, value string) string {
	return key + "=" + strings.ReplaceAll(value, ";", ";;") + ";"
}

// answerFrame serves one request of PMI-2, and reports whether the session goes on.
func (t task) answerFrame() (more bool, err error) {
	request, err := t.readFrame()
	if err != nil {
		return false, err
	}
	if request["cmd"] == "abort" {
		t.step.Abort(t.rank, 1, request["msg"])
		return true, nil
	}
	reply := pair("cmd", request["cmd"]+"-response")
	if thread, ok := request["thrid"]; ok {
		reply += pair("thrid", thread)
	}
	pairs, refusal := t.perform(request)
	if refusal != "" {
		reply += pair("rc", "-1") + pair("errmsg", refusal)
	} else {
		reply += pair("rc", "0") + pairs
	}
	_, err = fmt.Fprintf(t.out, "%-*d%s", lengthWidth, len(reply), reply)
	return request["cmd"] != "finalize", err
}

// perform carries out a request, and returns the pairs of the reply or else why it failed.
func (t task) perform(request map[string]string) (pairs, refusal string) {
	const tooLarge = "the key or the value is too large"
	key, size := request["key"], strconv.Itoa(len(t.step.NodeOfRank))
	switch request["cmd"] {
	case "fullinit":
		return "pmi-version=2;pmi-subversion=0;" + pair("appnum", strconv.Itoa(t.appnum())) + "debugged=FALSE;pmiverbose=FALSE;" +
			pair("rank", strconv.Itoa(t.rank)) + pair("size", size), ""
	case "job-getid":
		return pair("jobid", t.step.Name), ""
	case "kvs-put":
		if !t.store.put(key, request["value"]) {
			return "", tooLarge
		}
	case "kvs-get":
		return lookup(t.store.get(key)), ""
	case "kvs-fence":
		if err := t.fence(); err != nil {
			return "", err.Error()
		}
	case "info-getjobattr":
		if key == mappingKey {
			return lookup(t.store.get(key)), ""
		}
		return lookup(size, key == "universeSize"), ""
	case "info-putnodeattr":
		if !t.store.putAttribute(key, request["value"]) {
			return "", tooLarge
		}
	case "info-getnodeattr":
		return lookup(t.store.getAttribute(t.ctx, key, strings.EqualFold(request["wait"], "true"))), ""
	case "finalize":
	default:
		return "", "Quorate does not support this command"
	}
	return "", ""
}

func lookup(value string, found bool) string {
	if !found {
		return pair("found", "FALSE")
	}
	return pair("found", "TRUE") + pair("value", value)
}
