// Package program runs the site's programs on a controller, as the controller's own user. It is not for outside programs.
package program
