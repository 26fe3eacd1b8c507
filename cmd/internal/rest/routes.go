package rest

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
)

// service is the first part of a path.
type service string

const controller, database service = "slurm", "slurmdb"

// A route is one operation.
type route struct {
	service service
	method  string
	// path follows the version. Its last slash, or the lack of one, is as in Slurm's document.
	path string
	// id ends the operation's id.
	id      string
	summary string
	handler handler
	query   []parameter
	body    field
	since   slurmjson.Version
	// withoutLeader marks a handler that answers even while the cluster has no leader. It calls admit itself.
	withoutLeader bool
}

func (r route) fullPath(version slurmjson.Version) string {
	return "/" + string(r.service) + "/" + version.String() + "/" + r.path
}

func (r route) operationID(version slurmjson.Version) string {
	return string(r.service) + "_" + strings.ReplaceAll(version.String(), ".", "") + "_" + r.id
}

// A handler makes the answer of an operation.
type handler struct {
	answer reflect.Type
	serve  func(*call, context.Context) (slurmjson.Response, error)
}

// by returns the handler of a method of call. If the method returns nil, the answer has only empty values. The server fills in the
// envelope.
func by[A any, P interface {
	*A
	slurmjson.Response
}](method func(*call, context.Context) (P, error)) handler {
	return handler{reflect.TypeFor[A](), func(c *call, ctx context.Context) (slurmjson.Response, error) {
		response, err := method(c, ctx)
		if response == nil {
			return nil, err
		}
		return response, err
	}}
}

func (h handler) empty() slurmjson.Response {
	return reflect.New(h.answer).Interface().(slurmjson.Response)
}

func body(name string, members []field) field {
	return field{kind: object, name: name, members: members}
}

const get, post, remove = http.MethodGet, http.MethodPost, http.MethodDelete

// routes returns the operations of a version.
func routes(version slurmjson.Version) []route {
	all := slices.Concat(of(controller, controllerRoutes()), of(database, databaseRoutes()))
	return slices.DeleteFunc(all, func(r route) bool { return r.since > version })
}

func of(s service, routes []route) []route {
	for i := range routes {
		routes[i].service = s
	}
	return routes
}

func controllerRoutes() []route {
	updated := parameter{name: "update_time", kind: unixTime, help: "Has no effect: an answer is always whole"}
	shown := []parameter{updated, {name: "flags", kind: list, help: "ALL also lists hidden partitions; the others have no effect"}}
	nodeUpdate := body("NodeUpdate", nodeFields())
	return []route{
		{method: get, path: "ping/", id: "get_ping", handler: by((*call).ping), withoutLeader: true, summary: "Say which controllers answer"},
		{method: get, path: "diag/", id: "get_diag", handler: by((*call).statistics), summary: "Get the leader's statistics"},
		{method: get, path: "reconfigure/", id: "get_reconfigure", handler: by((*call).reconfigure), summary: "Do nothing, for an administrator"},
		{method: get, path: "licenses/", id: "get_licenses", handler: by((*call).licenses), summary: "List the licences"},
		{
			method: get, path: "shares", id: "get_shares", handler: by((*call).shares), summary: "Get the default fairshare tree",
			query: []parameter{{name: "accounts", kind: list, help: "Only these accounts"}, {name: "users", kind: list, help: "Only these users"}},
		},

		{method: post, path: "job/submit", id: "post_job_submit", handler: by((*call).submit), body: body("JobSubmission", submitFields()), summary: "Submit a batch job"},
		{method: get, path: "jobs/", id: "get_jobs", handler: by((*call).jobs), query: shown, summary: "List the jobs of the queue"},
		{method: remove, path: "jobs/", id: "delete_jobs", handler: by((*call).signalJobs), body: body("JobSelection", signalFields()), summary: "Cancel or signal the jobs that match every filter"},
		{method: get, path: "job/{job_id}", id: "get_job", handler: by((*call).job), query: shown, summary: "Get a job, or the tasks of an array"},
		{method: post, path: "job/{job_id}", id: "post_job", handler: by((*call).updateJob), body: body("JobDescription", updateFields()), summary: "Change, hold or release a job"},
		{
			method: remove, path: "job/{job_id}", id: "delete_job", handler: by((*call).signalJob), summary: "Cancel or signal a job",
			query: []parameter{
				{name: "signal", help: "Send this signal to the job's steps, and do not cancel it"},
				{name: "flags", kind: list, help: "BATCH_JOB signals only the script, and FULL_JOB every process; CRON_JOBS is as scancel --cron"},
			},
		},
		{method: get, path: "resources/{job_id}", id: "get_resources", handler: by((*call).resources), since: 44, summary: "Get what a job holds on each node"},

		{method: get, path: "nodes/", id: "get_nodes", handler: by((*call).nodes), query: shown, summary: "List the nodes"},
		{method: post, path: "nodes/", id: "post_nodes", handler: by((*call).updateNodes), body: nodeUpdate, summary: "Change the state of some nodes"},
		{method: get, path: "node/{node_name}", id: "get_node", handler: by((*call).node), query: shown, summary: "Get a node"},
		{method: post, path: "node/{node_name}", id: "post_node", handler: by((*call).updateNodes), body: nodeUpdate, summary: "Change the state of a node"},
		{method: remove, path: "node/{node_name}", id: "delete_node", handler: by((*call).deleteNode), summary: "Delete a node that has no jobs"},
		{method: post, path: "new/node/", id: "post_new_node", handler: by((*call).createNodes), body: body("NewNodes", newNodeFields()), since: 44, summary: "Add nodes to the cluster document"},

		{method: get, path: "partitions/", id: "get_partitions", handler: by((*call).partitions), query: shown, summary: "List the partitions"},
		{method: get, path: "partition/{partition_name}", id: "get_partition", handler: by((*call).partitions), query: shown, summary: "Get a partition"},

		{method: get, path: "reservations/", id: "get_reservations", handler: by((*call).reservations), query: shown[:1], summary: "List the advance reservations"},
		{method: get, path: "reservation/{reservation_name}", id: "get_reservation", handler: by((*call).reservations), query: shown[:1], summary: "Get an advance reservation"},
		{method: post, path: "reservation", id: "post_reservation", handler: by((*call).putReservation), body: body("ReservationDescription", reservationFields()), since: 43, summary: "Create or change an advance reservation"},
		{method: post, path: "reservations/", id: "post_reservations", handler: by((*call).putReservations), body: body("ReservationDescriptions", reservationsFields()), since: 43, summary: "Create or change advance reservations, in order"},
		{method: remove, path: "reservation/{reservation_name}", id: "delete_reservation", handler: by((*call).deleteReservation), since: 43, summary: "Delete an advance reservation"},
	}
}

func databaseRoutes() []route {
	return []route{
		{method: get, path: "ping/", id: "get_ping", handler: by((*call).pingDB), withoutLeader: true, summary: "Say which controllers answer"},
		{method: get, path: "jobs/", id: "get_jobs", handler: by((*call).pastJobs), query: historyParameters(), summary: "List jobs past and present, by default since midnight"},
		{method: get, path: "job/{job_id}", id: "get_job", handler: by((*call).pastJob), summary: "Get every attempt of a job, past or present"},
		{method: get, path: "qos/", id: "get_qos", handler: by((*call).qos), query: qosParameters(), summary: "List the qualities of service"},
		{method: get, path: "qos/{qos}", id: "get_single_qos", handler: by((*call).qos), query: []parameter{withDeleted("with_deleted")}, summary: "Get a quality of service"},
		{method: get, path: "accounts/", id: "get_accounts", handler: by((*call).accounts), query: accountsParameters(), summary: "List the accounts"},
		{method: get, path: "account/{account_name}", id: "get_account", handler: by((*call).accounts), query: extrasParameters(), summary: "Get an account"},
		{method: get, path: "associations/", id: "get_associations", handler: by((*call).associations), query: associationParameters(), summary: "List associations"},
		{method: get, path: "association/", id: "get_association", handler: by((*call).association), query: associationParameters(), summary: "Get the one association that matches"},
		{method: get, path: "users/", id: "get_users", handler: by((*call).users), query: usersParameters(), summary: "List the users who have an association or a role"},
		{method: get, path: "user/{name}", id: "get_user", handler: by((*call).users), query: extrasParameters(), summary: "Get a user"},
		{method: get, path: "tres/", id: "get_tres", handler: by((*call).tres), summary: "List the trackable resources"},
	}
}

// refusedRoutes returns the rest of Slurm's operations. The document leaves them out.
func refusedRoutes() (refused []route) {
	add := func(s service, why string, operations ...string) {
		for _, operation := range operations {
			method, path, _ := strings.Cut(operation, " ")
			refusal := func(*call, context.Context) (*slurmjson.Envelope, error) {
				return nil, notSupported.because("%s is not supported: %s", operation, why)
			}
			refused = append(refused, route{service: s, method: method, path: path, id: "unsupported", handler: by(refusal)})
		}
	}
	add(controller, "only salloc and srun, on a host of the cluster, get a job without a script", "POST job/allocate")
	add(controller, "use jobs or job/ID", "GET jobs/state")
	add(database, "change accounts with sacctmgr, or with ChangeAccounts of the gRPC API",
		"POST qos", "DELETE qos/{qos}", "POST accounts", "DELETE account/{account_name}", "POST accounts_association", "POST associations",
		"DELETE associations", "DELETE association", "POST users", "DELETE user/{name}", "POST users_association", "POST tres", "POST config")
	add(database, "use sacctmgr dump, or list each kind of thing", "GET config")
	add(database, "there is one cluster, whose name is in meta.slurm.cluster", "GET clusters", "POST clusters", "GET cluster/{cluster_name}", "DELETE cluster/{cluster_name}")
	add(database, "workload keys are not tracked", "GET wckeys", "POST wckeys", "GET wckey/{id}", "DELETE wckey/{id}")
	add(database, "cloud instances are not recorded", "GET instances", "GET instance")
	add(database, "the history cannot be edited", "POST jobs", "POST job/{job_id}")
	add(database, "the controllers keep the history, so use the diag of /slurm", "GET diag")
	return refused
}
