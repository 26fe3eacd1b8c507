// Package ui is the dashboard that "quorate ui" serves. It is not for outside programs.
//
// It is only a client of the API, with the rights of the user who started it, and keeps no copy of the
// cluster. Each page is a template filled from a few filtered, paged calls, so its cost follows what it
// shows rather than the length of the queue. html/template keeps users' text as text.
//
// Pages work without script. assets/app.js adds keys, and keeps a page live: it waits at "changes" for
// an event or an election, fetches the page again, and patches what differs.
//
// The token is the first part of every path, and all links are relative. A cookie would be sent to
// every port of 127.0.0.1, and so to the servers of a login host's other users.
package ui
