package sacctmgr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
)

// The kinds of thing that a command can name.
const (
	accountEntity     = "accounts"
	userEntity        = "users"
	associationEntity = "associations"
	qosEntity         = "qos"
	clusterEntity     = "clusters"
	tresEntity        = "tres"
	grantEntity       = "grants"
)

// A request is the words after a verb.
type request struct {
	entity string
	// The conditions. An empty one matches everything.
	accounts, users, qos, parents, defaults, partitions, grants []string

	assignments            []assignment
	format                 string
	withAssociations, tree bool

	// These are for show alone.
	withSubAccounts, onlyDefaults, withoutLimits, withoutInherited bool

	// ofCoordinators says that the entity was coordinator, whose names are those of users.
	ofCoordinators, withCoordinators bool
}

// An assignment is Key=value, Key+=value or Key-=value.
type assignment struct {
	key, sign, value string
}

func cutAssignment(word string) (a assignment, ok bool) {
	a.key, a.value, ok = strings.Cut(word, "=")
	if key := strings.TrimRight(a.key, "+-"); key != a.key {
		a.key, a.sign = key, a.key[len(key):]
	}
	return a, ok
}

// parseAssignment also removes quotes from around the value.
func parseAssignment(word string) (a assignment, ok bool) {
	a, ok = cutAssignment(word)
	if len(a.value) > 1 && strings.ContainsRune(`'"`, rune(a.value[0])) && a.value[len(a.value)-1] == a.value[0] {
		a.value = a.value[1 : len(a.value)-1]
	}
	return a, ok
}

func (a assignment) is(name string, shortest int) bool {
	return notation.Abbreviates(a.key, name, shortest)
}

func (a assignment) items() []string {
	return strings.FieldsFunc(a.value, func(r rune) bool { return r == ',' || r == ' ' })
}

func (s *command) parseRequest(verb string, args []string) (request, error) {
	r := request{withAssociations: s.withAssociations}
	for _, entity := range []string{accountEntity, userEntity, associationEntity, qosEntity, clusterEntity, tresEntity, grantEntity} {
		if len(args) > 0 && r.entity == "" && notation.Abbreviates(args[0], entity, 1) {
			r.entity = entity
		}
	}
	if len(args) > 0 && verb != "show" && notation.Abbreviates(args[0], "coordinators", 2) {
		r.entity, r.ofCoordinators = userEntity, true
	}
	if r.entity == "" && len(args) > 0 {
		if err := refuse(refusedEntities[:], args[0]); err != nil {
			return r, err
		}
	}
	if r.entity == "" {
		return r, console.Exit(1, "No valid entity in "+strings.Replace(verb, "show", "list", 1)+" command",
			`Input line must include "Account", "Association", "Cluster", "Event", "Grant", "QOS", "TRES" or "User"`)
	}
	setting := false
	for _, word := range args[1:] {
		a, assigns := parseAssignment(word)
		lower := strings.ToLower(word)
		switch {
		case !utf8.ValidString(word):
			return r, fmt.Errorf("%q is not UTF-8", word)
		case lower == "where", lower == "set":
			setting = lower == "set"
		case lower == "tree":
			r.tree = true
		case lower == "withassoc":
			r.withAssociations = true
		case notation.Abbreviates(lower, "withcoordinators", 5):
			r.withCoordinators = true
		case verb == "show" && r.setListingFlag(lower):
		case slices.Contains([]string{"withdeleted", "wopinfo", "withfed", "withrawqoslevel"}, lower): // none changes anything here
		case !assigns:
			if err := s.addCondition(&r, verb, assignment{key: "name", value: word}); err != nil {
				return r, err
			}
		case setting:
			r.assignments = append(r.assignments, a)
		default:
			if err := s.addCondition(&r, verb, a); err != nil {
				return r, err
			}
		}
	}
	if len(r.assignments) > 0 && verb != "add" && verb != "modify" {
		return r, errors.New("set goes with modify")
	}
	return r, nil
}

// setListingFlag reports whether the word is one that changes a listing.
func (r *request) setListingFlag(word string) bool {
	switch word {
	case "withsubaccounts":
		r.withSubAccounts = true
	case "onlydefaults":
		r.onlyDefaults = true
	case "wolimits":
		r.withoutLimits = true
	case "woplimits":
		r.withoutInherited = true
	default:
		return false
	}
	return true
}

// addCondition reads a word that comes before "set". In an add command, a word that is not a condition is a setting.
func (s *command) addCondition(r *request, verb string, a assignment) error {
	if a.is("Names", 1) {
		a.key = strings.Replace(r.entity, associationEntity, accountEntity, 1)
	}
	var list *[]string
	switch {
	case a.is("Clusters", 1):
		return s.NameClusters(a.value)
	case a.is("Format", 2) && verb == "show":
		r.format += a.value + ","
		return nil
	case a.key == grantEntity:
		list = &r.grants
	case a.is("Partitions", 4) && (r.entity == userEntity || r.entity == associationEntity):
		list = &r.partitions
	case a.is("Accounts", 2) && r.entity != qosEntity, a.is("Acct", 4) && r.entity != qosEntity:
		list = &r.accounts
	case a.is("Users", 1) && r.entity != qosEntity && r.entity != grantEntity && (verb == "show" || r.entity == userEntity):
		list = &r.users
	case a.is("QOS", 3) && r.entity == qosEntity:
		list = &r.qos
	case verb == "add":
		r.assignments = append(r.assignments, a)
		return nil
	case a.is("Parent", 4) && r.entity != qosEntity && r.entity != grantEntity:
		list = &r.parents
	case a.is("DefaultAccount", 8) && r.entity == userEntity:
		list = &r.defaults
	default:
		return console.Exit(1, " Unknown condition: "+a.key+"="+a.value, " Use keyword 'set' to modify value")
	}
	// An empty value, as from an unset shell variable, must match nothing rather than everything.
	*list = append(*list, a.items()...)
	if len(a.items()) == 0 {
		*list = append(*list, "")
	}
	return nil
}

func matches(condition []string, value string) bool {
	return len(condition) == 0 || slices.Contains(condition, value)
}
