// Package parts is how a caller says that it joins the parts of an answer that is too large for one message. It is not for
// outside programs, for which package client does that.
//
// It is said in a call's metadata, since a leader of an older release refuses a request that has a field it does not know.
package parts
