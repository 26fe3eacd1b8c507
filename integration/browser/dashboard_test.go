//go:build clients

package browser

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/quorate/quorate/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// tab is a page in a browser of its own. Any error on it, of script or of policy, fails the test.
type tab struct {
	*rod.Page
	t *testing.T
}

func open(t *testing.T, address string) tab {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("run .ci/install, or set CHROMIUM: %v", err)
	}
	chromium := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("no-proxy-server")
	control, err := chromium.Launch()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		chromium.Kill()
		chromium.Cleanup()
	})
	page := rod.New().ControlURL(control).WithPanic(func(err any) { t.Fatal(err) }).MustConnect().MustPage().Context(t.Context())

	awaitErrors := page.EachEvent(
		func(e *proto.RuntimeExceptionThrown) {
			t.Errorf("the script threw %s", e.ExceptionDetails.Exception.Description)
		},
		func(e *proto.PageJavascriptDialogOpening) { t.Errorf("the page opened the dialog %q", e.Message) },
		func(e *proto.LogEntryAdded) {
			// A page is served as 503 while there is no leader.
			if e.Entry.Level == proto.LogLogEntryLevelError && !strings.Contains(e.Entry.Text, "503") {
				t.Errorf("%s: %s", e.Entry.URL, e.Entry.Text)
			}
		},
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		awaitErrors()
	}()
	t.Cleanup(func() { <-done })
	return tab{page.MustNavigate(address), t}
}

// await waits until an expression of JavaScript is true on a page that has loaded.
func (b tab) await(expression string) {
	b.t.Helper()
	harness.Await(b.t, expression, func() bool {
		result, err := b.Eval(`() => document.readyState === "complete" && !!(` + expression + `)`)
		return err == nil && result.Value.Bool() // an error means that the page is being replaced
	})
}

func (b tab) awaitText(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => e.textContent.includes(%q))", selector, text))
}

func (b tab) press(keys ...input.Key) { b.Keyboard.MustType(keys...) }

func (b tab) click(selector string) { b.Timeout(harness.Patience).MustElement(selector).MustClick() }

func TestEveryPageOpensByKeyboardAndShowsNamesAsText(t *testing.T) {
	const markup = "<script>alert(1)</script><img src=x>"
	c := harness.Start(t, harness.Options{Nodes: 2, Config: `
topology: {switches: [{name: core, switches: "s[1-2]"}, {name: s1, nodes: node1}, {name: s2, nodes: node2}]}
fairshare: [{name: default, entity: user, shares: [{path: nobody, shares: 3}]}]`})
	c.Submit("--job-name", markup, "--nodelist=node1", "--exclusive", "--time=60", "--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	c.Submit("--job-name=wide", "--nodes=2", "--exclusive", "--time=30", "--wrap", "true")

	b := open(t, c.Dashboard())
	b.awaitText(".own td.name", markup)
	b.awaitText(".fabric h3", "core")
	b.await(`document.querySelector(".leaf:nth-child(1) .cell.full") && document.querySelector(".leaf:nth-child(2) .cell.planned")`)

	b.press(input.KeyM, input.ArrowRight, input.Enter)
	b.awaitText("h1", "Node node2")

	b.press(input.KeyT)
	b.awaitText(".block:not(.reserved)", markup)
	b.await(`document.querySelectorAll(".track .block.reserved").length === 2 && document.querySelector(".track .gap")`)

	b.press(input.KeyF)
	b.awaitText(".shares td.tree", "nobody")

	b.press(input.KeyQ)
	b.awaitText(".jobs td.name", markup)
	b.press(input.KeyJ, input.KeyJ, input.Enter)
	b.awaitText("#name", "wide")
	b.awaitText("#why", "Resources")
	b.awaitText("#events", "submitted")

	b.press(input.KeyG, input.Digit1, input.Enter)
	b.awaitText("#name", markup)
	b.awaitText("#attempts", "node1")

	const shade = "getComputedStyle(document.body).backgroundColor"
	light := b.MustEval("() => " + shade).Str()
	b.press(input.KeyD)
	b.await(fmt.Sprintf("%s !== %q", shade, light))
}

func TestAJobIsControlledAndThePageFollowsAFailover(t *testing.T) {
	c := harness.Start(t, harness.Options{Controllers: 3})
	id := c.Submit("--begin=now+1hour", "--wrap", "true")
	b := open(t, fmt.Sprint(c.Dashboard(), "job?id=", id))
	b.awaitText("h1 .badge", "pending")
	b.MustEval("() => { window.notReloaded = true }")

	b.click("button[value=hold]")
	b.awaitText("h1 .badge", "held")
	b.click("button[value=release]")
	b.awaitText("h1 .badge", "pending")

	killed := c.Dev("kill", "leader")
	b.awaitText("#leader", c.AwaitLeader(killed)+" leads")
	b.await(fmt.Sprintf(`document.querySelector(".dot.lost")?.title === "%s is unreachable"`, killed))
	c.Run("scontrol", "update", fmt.Sprint("jobid=", id), "name=renamed")
	b.awaitText("#name", "renamed")

	second := c.Dev("kill", "leader")
	b.awaitText("#problem", "no leader")
	c.Dev("start", second)
	b.await(`document.getElementById("problem").textContent === ""`)

	b.click("#cancel")
	b.click("button[value=cancel]")
	b.awaitText("h1 .badge", "cancelled")
	c.AwaitState(id, "CANCELLED")
	b.await("window.notReloaded")
}
