package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
)

// mostReservations bounds the reservations of one request.
const mostReservations = 1000

// reservations lists all, or the one in the path.
func (c *call) reservations(ctx context.Context) (*slurmjson.ReservationsResponse, error) {
	all, err := view.Reservations(ctx, c.encoder)
	if err != nil {
		return nil, err
	}
	if name := c.PathValue("reservation_name"); name != "" {
		all = slices.DeleteFunc(all, func(r view.Reservation) bool { return r.GetName() != name })
		if len(all) == 0 {
			return nil, invalidQuery.because("Unable to find reservation %.80s", name)
		}
	}
	return c.encoder.Reservations(ctx, all)
}

// reservationFields returns the fields of a reservation's description. Their settings are those of scontrol.
func reservationFields() []field {
	return []field{
		{key: "name", set: to("ReservationName")},
		{key: "start_time", kind: moment, set: to("StartTime")},
		{key: "end_time", kind: moment, set: to("EndTime")},
		{key: "duration", kind: number, set: to("Duration")},
		{key: "node_list", kind: list, set: to("Nodes")},
		{key: "node_count", kind: number, set: to("NodeCnt")},
		{key: "core_count", kind: number, set: to("CoreCnt")},
		{key: "partition", set: to("PartitionName")},
		{key: "users", kind: list, set: to("Users")},
		{key: "groups", kind: list, set: to("Groups")},
		{key: "accounts", kind: list, set: to("Accounts")},
		{key: "licenses", kind: list, set: to("Licenses")},
		{key: "tres", kind: objects, name: "ReservedTres", members: tresFields(), set: setReservedTres},
		{key: "flags", kind: list, set: setReservationFlags},
		{key: "max_start_delay", kind: number, set: func(f *form, v value) error { return to("MaxStartDelay")(f, value{text: clock(v.count)}) }},
		{key: "burst_buffer", set: refuse("there are no burst buffers")},
		{key: "comment", set: refuse("a reservation has no free text")},
		{key: "features", set: refuse("name the nodes in node_list")},
		{key: "purge_completed", kind: anything, set: refuse("a reservation lasts until its end, or until it is deleted")},
	}
}

func reservationsFields() []field {
	return []field{{key: "reservations", kind: objects, name: "ReservationDescription", members: reservationFields()}}
}

func tresFields() []field {
	return []field{{key: "type"}, {key: "name"}, {key: "id", kind: integer}, {key: "count", kind: integer}}
}

// clock writes seconds as the commands take a time.
func clock(seconds int64) string { return fmt.Sprintf("%d:%02d", seconds/60, seconds%60) }

func setReservedTres(f *form, v value) error {
	var items []json.RawMessage
	if json.Unmarshal(v.raw, &items) != nil {
		return errors.New("it must be a list")
	}
	var amounts []string
	for i, item := range items {
		tres, err := f.call.parseForm(item, fmt.Sprintf("%stres[%d]", f.path, i), tresFields())
		if err != nil {
			return err
		}
		name := strings.TrimSuffix(tres.values["type"].text+"/"+tres.values["name"].text, "/")
		amounts = append(amounts, name+"="+tres.values["count"].text)
	}
	f.add("TRES", strings.Join(amounts, ","))
	return nil
}

func setReservationFlags(f *form, v value) error {
	var words []string
	for _, flag := range v.items {
		name, cleared := strings.CutPrefix(strings.ToUpper(flag), "NO_")
		if name == "STATIC" {
			name = "STATIC_ALLOC"
		}
		switch {
		case name == "REOCCURRING": // It only sums up the flags for periods.
		case name == "HOLD_JOBS_AFTER_END": // Its NO_ is part of its name.
			words = append(words, flag)
		case cleared:
			words = append(words, "-"+name)
		default:
			words = append(words, name)
		}
	}
	f.add("Flags", strings.Join(words, ","))
	return nil
}

func (c *call) putReservation(ctx context.Context) (*slurmjson.ReservationDescriptionsResponse, error) {
	description, err := c.readForm(reservationFields())
	if err != nil {
		return nil, err
	}
	return c.put(ctx, []*form{description})
}

func (c *call) putReservations(ctx context.Context) (*slurmjson.ReservationDescriptionsResponse, error) {
	given, err := c.readForm(reservationsFields())
	if err != nil {
		return nil, err
	}
	var items []json.RawMessage
	if json.Unmarshal(given.values["reservations"].raw, &items) != nil || len(items) > mostReservations {
		return nil, invalidQuery.because("the body needs reservations, a list of 1 to %d objects", mostReservations)
	}
	descriptions := make([]*form, len(items))
	for i, item := range items {
		descriptions[i], err = c.parseForm(item, fmt.Sprintf("reservations[%d]", i), reservationFields())
		if err != nil {
			return nil, err
		}
	}
	return c.put(ctx, descriptions)
}

// put changes each reservation whose name exists, and creates the others. It stops at the first that fails, and lists those before it.
func (c *call) put(ctx context.Context, descriptions []*form) (*slurmjson.ReservationDescriptionsResponse, error) {
	before, err := view.Reservations(ctx, c.encoder)
	if err != nil {
		return nil, err
	}
	var done []string
	var failed error
	for _, description := range descriptions {
		name := description.values["name"].text
		exists := slices.Contains(done, name) || slices.ContainsFunc(before, func(r view.Reservation) bool { return r.GetName() == name })
		name, failed = c.putOne(ctx, description, exists)
		if failed != nil {
			break
		}
		done = append(done, name)
	}
	after, err := view.Reservations(ctx, c.encoder)
	if err != nil {
		c.warn("the reservations cannot be read back: %s", failureOf(err).description)
	}
	after = slices.DeleteFunc(after, func(r view.Reservation) bool { return !slices.Contains(done, r.GetName()) })
	return c.encoder.ReservationDescriptions(after), failed
}

func (c *call) putOne(ctx context.Context, description *form, exists bool) (name string, err error) {
	if len(description.settings) == 0 {
		return "", invalidQuery.because("a reservation's description is empty")
	}
	if exists {
		_, err := c.scontrol(ctx, append([]string{"update"}, description.arguments()...)...)
		return description.values["name"].text, err
	}
	printed, err := c.scontrol(ctx, append([]string{"create", "reservation"}, description.arguments()...)...)
	return strings.TrimSpace(strings.TrimPrefix(printed, "Reservation created:")), err
}

func (c *call) deleteReservation(ctx context.Context) (*slurmjson.Envelope, error) {
	_, err := c.scontrol(ctx, "delete", "ReservationName="+c.PathValue("reservation_name"))
	return nil, err
}
