package rest

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/slurmconf"
	"github.com/quorate/quorate/rpc"
)

func (c *call) nodes(ctx context.Context) (*slurmjson.NodesResponse, error) {
	nodes, err := view.Nodes(ctx, c.encoder)
	if err != nil {
		return nil, err
	}
	return c.encoder.Nodes(nodes), nil
}

// node answers for an unknown node as Slurm does: with an error, but with the status 200.
func (c *call) node(ctx context.Context) (*slurmjson.NodesResponse, error) {
	name := c.PathValue("node_name")
	reply, err := c.cluster.ListNodes(ctx, &rpc.ListNodesRequest{Nodes: name})
	switch problem := rpc.FailureOf(err).GetProblem(); {
	case problem == rpc.Problem_PROBLEM_UNKNOWN_NODE, problem == rpc.Problem_PROBLEM_INVALID_VALUE, err == nil && len(reply.GetNodes()) == 0:
		return nil, noError.because("Failure to query node %.80s", name)
	case err != nil:
		return nil, err
	}
	return c.encoder.Nodes(view.Each(reply.GetNodes(), func(node *rpc.Node) view.Node { return view.Node{Node: node} })), nil
}

// nodeFields returns the fields of an update of nodes. Their settings are those of scontrol update.
func nodeFields() []field {
	inDocument := refuse("change it in the cluster document, with quorate config apply")
	fromAgent := refuse("a node's agent reports it")
	return []field{
		{key: "name", kind: list},
		{key: "state", kind: list, set: setNodeState},
		{key: "reason", set: to("Reason")},
		{key: "reason_uid", set: onlyCaller},
		{key: "features", kind: list, set: inDocument},
		{key: "features_act", kind: list, set: inDocument},
		{key: "gres", set: inDocument},
		{key: "weight", kind: number, set: inDocument},
		{key: "topology_str", set: inDocument},
		{key: "comment", set: to("Comment"), takesZero: true},
		{key: "extra", set: to("Extra"), takesZero: true},
		{key: "address", kind: list, set: fromAgent},
		{key: "hostname", kind: list, set: fromAgent},
		{key: "cpu_bind", kind: integer, set: refuse("give srun --cpu-bind")},
		{key: "resume_after", kind: number, set: refuse("a node stays out of service until it is resumed")},
	}
}

func setNodeState(f *form, v value) error {
	state := strings.ToUpper(strings.Join(slices.Sorted(slices.Values(v.items)), "+"))
	switch state {
	case "POWER_DOWN+POWER_DRAIN":
		state = "POWER_DOWN_ASAP"
	case "POWERED_DOWN+POWER_DOWN":
		state = "POWER_DOWN_FORCE"
	}
	f.add("State", state)
	return nil
}

// updateNodes changes the node in the path, or else those in the body.
func (c *call) updateNodes(ctx context.Context) (*slurmjson.Envelope, error) {
	update, err := c.readForm(nodeFields())
	if err != nil {
		return nil, err
	}
	inPath, inBody := c.PathValue("node_name"), update.values["name"].text
	switch {
	case inPath == "" && inBody == "":
		return nil, invalidQuery.because("the body needs name, a list of the nodes")
	case inPath != "" && inBody != "" && inPath != inBody:
		return nil, invalidQuery.because("name is %.80q, but the path names %.80q", inBody, inPath)
	case len(update.settings) == 0:
		return nil, invalidQuery.because("the body needs comment, extra or state, such as [\"DRAIN\"] or [\"RESUME\"]")
	}
	_, err = c.scontrol(ctx, append([]string{"update", "NodeName=" + cmp.Or(inPath, inBody)}, update.arguments()...)...)
	return nil, err
}

func (c *call) deleteNode(ctx context.Context) (*slurmjson.Envelope, error) {
	consequences, err := c.scontrol(ctx, "delete", "NodeName="+c.PathValue("node_name"))
	c.notes.WriteString(consequences)
	return nil, err
}

func newNodeFields() []field {
	return []field{{key: "node_conf"}, {key: "meta", kind: anything}, {key: "errors", kind: anything}, {key: "warnings", kind: anything}}
}

// createNodes declares nodes in the cluster document. Each serves once its agent has joined.
func (c *call) createNodes(ctx context.Context) (*slurmjson.Envelope, error) {
	given, err := c.readForm(newNodeFields())
	if err != nil {
		return nil, err
	}
	if !c.caller.GetAdministrator() { // The cluster would refuse it too, but only after the work below.
		return nil, rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "adding a node takes an administrator").Err()
	}
	imported, err := slurmconf.ImportNodes("node_conf", given.values["node_conf"].text)
	if err != nil {
		return nil, err
	}
	current, err := c.cluster.GetConfig(ctx, new(rpc.GetConfigRequest))
	if err != nil {
		return nil, err
	}
	if err := c.checkNew(ctx, imported.Meaning.GetNodes()); err != nil {
		return nil, err
	}
	document, err := config.AddNodes([]byte(current.GetDocument()), imported.Document)
	if err != nil {
		return nil, err
	}
	applied, err := c.cluster.ApplyConfig(ctx, &rpc.ApplyConfigRequest{Document: string(document), Revision: new(current.GetRevision())})
	if err != nil {
		return nil, err
	}
	for _, note := range imported.Report {
		c.warn("%s: %s", note.Setting, note.Reason)
	}
	c.warn("the cluster document is now revision %d; change your own copy too, or the next quorate config apply drops the nodes", applied.GetRevision())
	return nil, nil
}

// checkNew refuses entries that name a node which exists, since they would change it.
func (c *call) checkNew(ctx context.Context, entries []*rpc.NodeConfig) error {
	added := map[string]bool{}
	for _, entry := range entries {
		names, _ := hostlist.Expand(entry.GetNames()) // The importer has checked it.
		for _, name := range names {
			added[name] = true
		}
	}
	for node, err := range c.cluster.Nodes(ctx, nil) {
		if err != nil {
			return err
		}
		if added[node.GetName()] {
			return invalidQuery.because("node_conf: node %s exists already", node.GetName())
		}
	}
	return nil
}
