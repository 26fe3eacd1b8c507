//go:build install

package install

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// downloads is where each host finds the packages.
const downloads = "/run/downloads"

// addHost returns a host that has the packages at hand, and none of them or Slurm's installed.
func addHost(t *testing.T, network *harness.Network, name string) *harness.Host {
	t.Helper()
	host := network.AddHost(name)
	// A container's dpkg may be set to leave out man pages.
	host.Run("rm -f /etc/dpkg/dpkg.cfg.d/* && dpkg --purge --force-depends slurm-client")
	if err := os.CopyFS(host.Path(downloads), os.DirFS("../../dist")); err != nil {
		t.Fatal(err)
	}
	return host
}

func TestEachFormatInstallsTheSameWorkingFiles(t *testing.T) {
	network := harness.NewNetwork(t)
	for _, format := range []struct{ name, prefix, install, remove string }{
		{
			"deb", "/usr", "dpkg -i quorate_*_" + runtime.GOARCH + ".deb quorate-slurm-commands_*.deb",
			"dpkg --remove quorate quorate-slurm-commands",
		},
		{
			// This host's rpm knows nothing of its /bin/sh.
			"rpm", "/usr", "rpm --dbpath /run/rpm -U --nodeps --force-debian quorate-[0-9]*.$(uname -m).rpm quorate-slurm-commands-*.rpm",
			"rpm --dbpath /run/rpm -e --force-debian quorate quorate-slurm-commands",
		},
		{
			"tar", "/usr/local", "for file in quorate-*-" + runtime.GOARCH + ".tar.gz quorate-slurm-commands-*.tar.gz; do " +
				"tar -xf $file -C /usr/local --strip-components=1 --no-overwrite-dir; done", "",
		},
	} {
		host := addHost(t, network, format.name)
		host.Run("cd " + downloads + " && sha256sum --check SHA256SUMS && " + format.install)
		expect := func(line, want string) {
			t.Helper()
			if got := host.Try("cd " + format.prefix + " && exec 2>&1 && " + line); got.Code != 0 || !strings.Contains(got.Stdout, want) {
				t.Errorf("%s: %s: want %q, got %+v", format.name, line, want, got)
			}
		}
		version := strings.TrimPrefix(host.Run("quorate --version"), "quorate ")
		expect("ls "+downloads, fmt.Sprintf("quorate-%s-linux-%s.tar.gz", version, runtime.GOARCH))
		expect("bin/sbatch --version", "(Quorate "+version+")")
		expect("bin/quorate-pmix check", "PMIx")
		expect("! ldd bin/quorate && ! ldd bin/quorate-slurm", "not a dynamic executable")
		expect("man -M share/man sbatch", "--array")
		expect("man -M share/man quorate-config-apply", "quorate config apply")
		pages := "share/man/man1/quorate*.1.gz $(find bin -lname quorate-slurm -printf 'share/man/man1/%f.1.gz ')"
		expect("echo $(zcat "+pages+" | groff -k -man -Tutf8 -ww -z 2>&1) end | sed s/^end/clean/", "clean")
		expect(`bash -c '. share/bash-completion/completions/sbatch; COMP_WORDS=(sbatch --arr) COMP_CWORD=1; _quorate_sbatch; echo $COMPREPLY'`, "--array=")
		expect("ls share/bash-completion/completions share/doc/quorate/examples/alerts.yaml", "quorate\n")

		units := "lib/systemd/system/quorate-server.service lib/systemd/system/quorate-agent.service"
		expect("grep ExecStart= "+units, "="+format.prefix+"/bin/quorate agent")
		// It only warns of a misspelt key.
		if warnings := host.Run("cd " + format.prefix + " && systemd-analyze verify " + units + " 2>&1"); strings.Contains(warnings, "quorate") {
			t.Errorf("%s: systemd-analyze verify says:\n%s", format.name, warnings)
		}
		if format.remove != "" {
			expect(format.remove+" && ! test -e bin/quorate && ! test -e bin/quorate-pmix && ! test -L bin/sbatch", "")
		}
	}
}
