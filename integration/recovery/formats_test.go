package recovery

import (
	"archive/zip"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/auth"
)

var newFixture = flag.String("fixture", "", "first store what this build writes, as testdata/`NAME`.zip")

const fixtureDocument = "name: fixture\nmin_job_age: 0\nhistory_retention: 18000d\nnodes: [{names: n1, features: [old]}]\n"

// The jobs of every fixture: one in the history alone, one held, and one whose end only its node knows of.
const pastJob, heldJob, unreportedJob = "1", "2", "3"

// writeFixture stores a controller's and a node's data directory as a power cut leaves them, and a backup.
func writeFixture(t *testing.T, path string) {
	t.Helper()
	first, tokens := harness.InitCluster(t)
	first.Kill(syscall.SIGTERM)
	first.Start("server", "--snapshot-entries=8", "--snapshot-interval=10ms")
	node, dir := harness.JoinAgent(t, "n1", tokens.Node), harness.TempDir(t)
	in := func(program, input string, args ...string) {
		cmd := first.Command(program, args...)
		cmd.Stdin, cmd.Env = strings.NewReader(input), []string{"PATH=/usr/bin:/bin", "QUORATE_SOCKET=" + filepath.Join(first.Dir, "socket"), "GREETING=hello"}
		harness.Execute(t, cmd).Succeeded(t)
	}
	in("quorate", fixtureDocument, "config", "apply", "-")
	first.Run("sacctmgr", "-i", "add", "account", "physics")
	in("sbatch", "#!/bin/sh\nexit 3\n", "-J", "past", "-A", "physics", "-o", "/dev/null")
	first.AwaitOutput("", "squeue", "-h", "-t", "all")
	first.Kill(syscall.SIGTERM)
	first.Start("server") // what follows is in the log alone
	in("sbatch", "#!/bin/sh\necho $GREETING\n", "-J", "held", "--hold", "--array=1-3")
	in("sbatch", "#!/bin/sh\n"+harness.Gate("gate")+"\nexit 7\n", "-J", "unreported", "-o", "/dev/null")
	first.AwaitOutput("RUNNING", "squeue", "-h", "-j", unreportedJob, "-o", "%T")
	harness.Await(t, "the job to start", func() bool { return os.Remove(filepath.Join(first.Dir, "gate.pid")) == nil })
	first.Run("quorate", "backup", filepath.Join(dir, "backup"))
	node.Kill(syscall.SIGKILL)
	journalSize := func() int {
		journals, _ := filepath.Glob(filepath.Join(node.DataDir(), "spool", "keepers", "*", "journal"))
		text, _ := os.ReadFile(journals[0])
		return len(text)
	}
	before := journalSize()
	if err := os.WriteFile(filepath.Join(first.Dir, "gate.open"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "the result to be on disk", func() bool { return journalSize() > before })
	node.PowerOff()
	first.PowerOff()

	err := errors.Join(os.Rename(first.DataDir(), filepath.Join(dir, "controller")), os.Rename(node.DataDir(), filepath.Join(dir, "node")))
	err = errors.Join(err, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !entry.Type().IsRegular() {
			return os.Remove(path)
		}
		return err
	}))
	file, createErr := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	archive := zip.NewWriter(file)
	if err := errors.Join(err, createErr, archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestStoredFormats(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture+".zip"))
	}
	fixtures, _ := filepath.Glob("testdata/*.zip")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) { openFixture(t, fixture) })
	}
}

func openFixture(t *testing.T, fixture string) {
	t.Helper()
	archive, err := zip.OpenReader(fixture)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	first, node, dir := harness.NewMember(t, "ctl1"), harness.NewMember(t, "n1"), harness.TempDir(t)
	err = errors.Join(os.CopyFS(dir, archive), os.Rename(filepath.Join(dir, "controller"), first.DataDir()), os.Rename(filepath.Join(dir, "node"), node.DataDir()))
	authority, loadErr := auth.LoadAuthority(filepath.Join(first.DataDir(), "keys"))
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	if err := authority.RenewIfExpired(filepath.Join(node.DataDir(), "keys")); err != nil { // the fixture outlives its certificates
		t.Fatal(err)
	}
	start := func(host *harness.Member, kind string) {
		host.Start(kind, "--settings=", "--name", host.Name, "--listen", host.Address, "--data-dir", host.DataDir(), "--controllers", "ctl1="+first.Address)
	}
	expectContents := func(host *harness.Member) {
		t.Helper()
		host.AwaitOutput("past|physics|FAILED|3:0", "sacct", "-anPX", "-j", pastJob, "-o", "JobName,Account,State,ExitCode")
		harness.ExpectText(t, host.Run("squeue", "-h", "-j", heldJob, "-o", "%i %j %T"), "2_[1-3] held PENDING")
		harness.ExpectText(t, host.Run("scontrol", "write", "batch_script", heldJob, "-"), "echo $GREETING")
		harness.ExpectText(t, host.Run("quorate", "config", "get"), "features: [old]")
		harness.ExpectText(t, host.Run("sacctmgr", "-nP", "list", "account"), "physics")
	}
	start(first, "server")
	expectContents(first)
	harness.ExpectText(t, first.Run("quorate", "audit"), "ApplyConfig", "Backup")
	start(node, "agent")
	first.AwaitOutput("FAILED|7:0", "sacct", "-anPX", "-j", unreportedJob, "-o", "State,ExitCode")

	fresh, _ := harness.InitCluster(t)
	fresh.Run("quorate", "restore", "--yes", filepath.Join(dir, "backup"))
	expectContents(fresh)
	harness.ExpectText(t, fresh.Run("squeue", "-h", "-j", heldJob, "-O", "Reason,SystemComment"), "JobHeldUser", "MayHaveRun")
}
