package pmixserver

import (
	"fmt"
	"io"
	"unsafe"

	"github.com/ebitengine/purego"
)

// libraryName is the same for versions 4, 5 and 6.
const libraryName = "libpmix.so.2"

// status is pmix_status_t.
type status int32

const (
	success            status = 0
	notSupported       status = -47
	operationSucceeded status = -157 // it is done, and no completion function will be called
)

// dataType is pmix_data_type_t.
type dataType uint16

const (
	typeBool      dataType = 1
	typeString    dataType = 3
	typeUint16    dataType = 13
	typeUint32    dataType = 14
	typeDataArray dataType = 39
	typeRank      dataType = 40
	typeRegex     dataType = 49
)

// process is pmix_proc_t.
type process struct {
	namespace [256]byte
	rank      uint32
}

// allRanks is PMIX_RANK_WILDCARD.
const allRanks = 0xfffffffe

// dataArray is pmix_data_array_t.
type dataArray struct {
	_        dataType
	size     uintptr
	elements unsafe.Pointer
}

// callbacks is pmix_server_module_t, with room for what later versions add.
type callbacks [128]uintptr

// The places in callbacks.
const (
	placeConnected  = 0
	placeFinalized  = 1
	placeAbort      = 2
	placeFence      = 3
	placeJobControl = 19
)

// library holds the functions of libpmix, and those of the C library that go with them.
type library struct {
	version     func() string
	errorString func(status) string

	listStart   func() unsafe.Pointer
	listAdd     func(list unsafe.Pointer, key string, value unsafe.Pointer, t dataType) status
	listConvert func(list unsafe.Pointer, array *dataArray) status
	listRelease func(list unsafe.Pointer)

	serverInit          func(module *callbacks, info unsafe.Pointer, count uintptr) status
	serverFinalize      func() status
	generateRegex       func(nodes string, regex *unsafe.Pointer) status
	generatePPN         func(ranks string, regex *unsafe.Pointer) status
	registerNamespace   func(namespace string, localTasks int32, info unsafe.Pointer, count, done, doneData uintptr) status
	deregisterNamespace func(namespace string, done, doneData uintptr)
	registerClient      func(p *process, uid, gid uint32, object, done, doneData uintptr) status
	setupFork           func(p *process, environment ***byte) status

	calloc func(count, size uintptr) unsafe.Pointer
	free   uintptr
}

func load() (*library, error) {
	// The library's own plugins need its symbols.
	handle, err := purego.Dlopen(libraryName, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, err
	}
	l := &library{}
	for _, symbol := range []struct {
		name     string
		function any
	}{
		{"PMIx_Get_version", &l.version},
		{"PMIx_Error_string", &l.errorString},
		{"PMIx_Info_list_start", &l.listStart},
		{"PMIx_Info_list_add", &l.listAdd},
		{"PMIx_Info_list_convert", &l.listConvert},
		{"PMIx_Info_list_release", &l.listRelease},
		{"PMIx_server_init", &l.serverInit},
		{"PMIx_server_finalize", &l.serverFinalize},
		{"PMIx_generate_regex", &l.generateRegex},
		{"PMIx_generate_ppn", &l.generatePPN},
		{"PMIx_server_register_nspace", &l.registerNamespace},
		{"PMIx_server_deregister_nspace", &l.deregisterNamespace},
		{"PMIx_server_register_client", &l.registerClient},
		{"PMIx_server_setup_fork", &l.setupFork},
		{"calloc", &l.calloc},
	} {
		address, err := purego.Dlsym(handle, symbol.name)
		if err != nil {
			return nil, fmt.Errorf("%s is too old: it lacks %s", libraryName, symbol.name)
		}
		purego.RegisterFunc(symbol.function, address)
	}
	l.free, err = purego.Dlsym(handle, "free")
	return l, err
}

// Check loads the library, and prints its version.
func Check(out io.Writer) error {
	l, err := load()
	if err == nil {
		_, err = fmt.Fprintln(out, l.version())
	}
	return err
}

// check turns the status of a call into an error.
func (l *library) check(call string, s status) error {
	if s == success || s == operationSucceeded {
		return nil
	}
	return fmt.Errorf("%s failed: %s", call, l.errorString(s))
}

// The Go types of values that are not simply a bool, a string, a uint16 or a uint32.
type (
	rankValue  uint32
	regexValue struct{ regex unsafe.Pointer }
)

// An attribute is a key and its value, which may itself be a list of attributes.
type attribute struct {
	key   string
	value any
}

// infos makes an array of pmix_info_t. It is never freed, since the program makes few and serves one step.
func (l *library) infos(attributes []attribute) (*dataArray, error) {
	list := l.listStart()
	defer l.listRelease(list)
	for _, a := range attributes {
		var value unsafe.Pointer
		var t dataType
		switch v := a.value.(type) {
		case bool:
			value, t = unsafe.Pointer(&v), typeBool
		case string:
			value, t = unsafe.Pointer(unsafe.StringData(v+"\x00")), typeString
		case uint16:
			value, t = unsafe.Pointer(&v), typeUint16
		case uint32:
			value, t = unsafe.Pointer(&v), typeUint32
		case rankValue:
			value, t = unsafe.Pointer(&v), typeRank
		case regexValue:
			value, t = v.regex, typeRegex
		case []attribute:
			nested, err := l.infos(v)
			if err != nil {
				return nil, err
			}
			value, t = unsafe.Pointer(nested), typeDataArray
		default:
			return nil, fmt.Errorf("%s has a value of the type %T", a.key, v)
		}
		if err := l.check("PMIx_Info_list_add of "+a.key, l.listAdd(list, a.key, value, t)); err != nil {
			return nil, err
		}
	}
	array := &dataArray{}
	return array, l.check("PMIx_Info_list_convert", l.listConvert(list, array))
}

// completeOperation calls a pmix_op_cbfunc_t.
func completeOperation(done, doneData uintptr) {
	if done != 0 {
		purego.SyscallN(done, uintptr(success), doneData)
	}
}

// completeFence calls a pmix_modex_cbfunc_t. The library frees its copy of the data when it has used it.
func (l *library) completeFence(done, doneData uintptr, data []byte) {
	var own unsafe.Pointer
	if len(data) > 0 {
		own = l.calloc(uintptr(len(data)), 1)
		copy(unsafe.Slice((*byte)(own), len(data)), data)
	}
	purego.SyscallN(done, uintptr(success), uintptr(own), uintptr(len(data)), doneData, l.free, uintptr(own))
}
