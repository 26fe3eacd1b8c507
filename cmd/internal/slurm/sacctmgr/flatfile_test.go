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

// centre is as newer releases of Slurm dump it.
const centre = `QOS - 'normal':Description='Normal QOS default'
QOS - 'owner':Flags='NoDecay,DenyOnLimit':GrpTRESMins=billing=600:MaxTRESPerUser=cpu=8,gres/gpu:a100=2:Preempt='scavenge':PreemptExemptTime=00:30:00:UsageFactor=0.500000
Cluster - 'lab':Fairshare=1:QOS='normal'
Parent - 'root'
User - 'root':DefaultAccount='root':AdminLevel='Administrator':Fairshare=1
Account - 'physics':Fairshare=1:GrpTRESMins=cpu=100,gres/gpu=4,mem=2G:GrpTRESRunMins=cpu=7:MaxTRESMinsPerJob=cpu=5:MaxTRESPerNode=gres/gpu:a100=1:Priority=5
Parent - 'physics'
User - 'bob':Partition='short':DefaultAccount='hep':AdminLevel='Operator':Coordinator='physics,hep':MaxJobs=2
Account - 'hep':Comment='moved':MaxWallDurationPerJob=1440
Parent - 'hep'
User - 'bob':DefaultAccount='hep':Fairshare=2147483647
Parent - 'physics'
#Quorate Cluster - 'lab':Description='all'
#Quorate Account - 'hep':Description="%20it's %221%22 %23 100%25%0A"
#Quorate Rights - 'cy':Coordinator='hep'
#Quorate Grant - '2030':Account='hep':Hours=10:Start='2030-01-01T00:00:00Z':End='2031-01-01T00:00:00Z'
`

func TestADumpLosesNothingAndSuitsSlurm(t *testing.T) {
	dump, err := reload(centre)
	if again, errAgain := reload(dump); err != nil || errAgain != nil || again != dump {
		t.Fatalf("%v, %v\n%s\ncame back as\n%s", err, errAgain, dump, again)
	}
	for _, want := range append(regexp.MustCompile(ownMark+".*").FindAllString(centre, -1),
		"#Quorate QOS - 'owner':", ":Preempt='scavenge':", ":PreemptExemptTime='00:30:00':Flags='NoDecay':UsageFactor='0.500000'",
		":GrpTRESMins='billing=600'", ":MaxTRESPerUser='cpu=8,gres/gpu:a100=2'", "#Quorate QOS - 'scavenge':",
		":Priority=5:GrpTRESRunMins='cpu=7':GrpTRESMins='cpu=100,gres/gpu=4,mem=2G':MaxTRESMinsPerJob='cpu=5':MaxTRESPerNode='gres/gpu:a100=1'\n",
		"\nUser - 'bob':Partition='short':DefaultAccount='hep':AdminLevel='Operator':Coordinator='hep,physics':Fairshare=1:MaxJobs=2\n",
	) {
		if !strings.Contains(dump, want) {
			t.Errorf("the dump lacks %s:\n%s", want, dump)
		}
	}
	forSlurm := regexp.MustCompile(`^(#|(Cluster|Parent|Account|User) - [^#]*$)`)
	for _, line := range strings.Split(dump, "\n") {
		if !forSlurm.MatchString(line) {
			t.Errorf("Slurm 22.05 cannot load %s", line)
		}
	}
}

func TestLoadListsAllThatItCannotTake(t *testing.T) {
	_, err := reload(`QOS - 'a':Preempt='a':GraceTime=60
Parent - 'gone'
Account - 'a b':GrpWall=10:MaxJobs=many:Fairshare=2
User - 'ann':DefaultAccount='none':AdminLevel='King':Coordinator='none':loose
Group - 'x'
#Quorate Grant - 'a':Account='root':Hours=1:Start='2030-01-01T00:00:00Z':End='2030-03-01T00:00:00Z'
#Quorate Grant - 'b':Account='root':Hours=1:Start='2030-02-01T00:00:00Z':End='2030-04-01T00:00:00Z'
Account - 'open`)
	problems, _ := errors.AsType[loadError](err)
	want := []string{
		"1: GraceTime=60", "1: QOS a would preempt itself", "2: account gone must be added", `3: "a b" is not a name`, "3: GrpWall is not supported",
		"3: MaxJobs=many", `4: "loose" is not`, "4: AdminLevel=King", "4: ann would coordinate account none", "4: user ann has no association",
		`5: "Group" is not one of`, "7: in account root, grant b would begin before", "8: a quote is not closed",
	}
	if !slices.EqualFunc(problems, want, func(got, want string) bool { return strings.HasPrefix(got, "lab.cfg, line "+want) }) {
		t.Errorf("got\n%v", err)
	}
}

// What has been loaded can be dumped, and that dump loads as itself.
func FuzzLoad(f *testing.F) {
	f.Add(site)
	f.Add(centre)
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
