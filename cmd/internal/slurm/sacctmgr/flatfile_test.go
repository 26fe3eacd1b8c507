package sacctmgr

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

const site = `# Zoë's dump
QOS - 'high':Description='très vite':Priority=10:Preempt='normal':PreemptMode='requeue':MaxTRESPU='gres/gpu=2,mem=2G'
Cluster - 'lab':Fairshare=1:QOS='normal'
Parent - 'root'
Account - 'physics':Description="l'énergie: haute":Organization='Umeå':Fairshare=10:GrpTRES=cpu=64:MaxWall='1-00:00:00'
Parent - 'physics'
User - 'ann':DefaultAccount='physics':Fairshare=parent:QOS='+high,+quick':MaxJobs=3
`

var plainName = regexp.MustCompile(`^\w[\w.+@$\\-]*$`)

// reload returns the dump of a new cluster that has loaded a file.
func reload(file string) (string, error) {
	state := fsm.New()
	state.Apply(1, 1, &fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: &rpc.Config{Name: "lab"}}}})
	fetch := func() *draft {
		all := state.Accounts().All
		return &draft{index: newIndex(proto.CloneOf(all)), before: newIndex(proto.CloneOf(all)), config: state.Config()}
	}
	d := fetch()
	if err := d.load("lab.cfg", file); err != nil {
		return "", err
	}
	names := slices.Concat(slices.Collect(maps.Keys(d.accounts)), slices.Collect(maps.Keys(d.qos)))
	for member := range d.associations {
		names = append(names, member.user)
	}
	if slices.ContainsFunc(names, func(name string) bool { return !plainName.MatchString(name) }) {
		return "", errors.New("the API would refuse a name")
	}
	change := &fsm.Command_ChangeAccounts{ChangeAccounts: &fsm.ChangeAccounts{Changes: d.changes()}}
	if result, _ := state.Apply(2, 1, &fsm.Command{Op: change}); result.Failure != nil {
		return "", result.Failure.Err()
	}
	return strings.Join(fetch().flatten(), "\n"), nil
}

func TestADumpLoadsTheSameHoweverItWasSaved(t *testing.T) {
	want, err := reload(site)
	if err != nil || !strings.Contains(want, `Account - 'physics':Description="l'énergie: haute":Organization='Umeå'`) {
		t.Fatalf("%v\n%s", err, want)
	}
	for name, file := range map[string]string{
		"byte order mark": "\uFEFF" + site,
		"CRLF":            strings.ReplaceAll(site, "\n", "\r\n"),
		"tabs":            strings.NewReplacer(" - ", "\t-\t", "\n", "\t\n\t").Replace(site),
		"blank lines":     strings.ReplaceAll(site, "\n", "\n \n\n"),
		"no last newline": strings.TrimSpace(site),
		"Latin-1 comment": "# caf\xe9\n" + site,
	} {
		if got, err := reload(file); err != nil || got != want {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
	for name, file := range map[string]string{
		"CR":      strings.ReplaceAll(site, "\n", "\r"),
		"Latin-1": strings.ReplaceAll(site, "å", "\xe5"),
		"UTF-16":  "\xff\xfe#\x00\n\x00",
	} {
		if _, err := reload(file); err == nil || !strings.Contains(err.Error(), "must be UTF-8, with LF or CRLF") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// What has been loaded can be dumped, and that dump loads as itself.
func FuzzLoad(f *testing.F) {
	f.Add(site)
	f.Add("Machine - other\nProject - a:Parent=b\nAccount - b:GrpNodes=-1\nParent - a\nUser - root:AdminLevel=Operator:QOS-=normal:WCKeys=x")
	f.Add("QOS - 'high':Description=")
	f.Add(`Account - a:Description="'"'"x"'"'"`)
	f.Fuzz(func(t *testing.T, file string) {
		dump, err := reload(file)
		if err != nil {
			return
		}
		if again, err := reload(dump); err != nil || again != dump {
			t.Errorf("%v\nthe dump:\n%s\ncame back as:\n%s", err, dump, again)
		}
	})
}
