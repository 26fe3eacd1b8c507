// Package config reads Quorate's two kinds of configuration. It is not for outside programs.
//
// A Daemon holds one process's own settings, such as addresses and directories, which come from
// flags, QUORATE_* variables and a small file. This is the only package that imports viper.
//
// The cluster document holds policy, and is replicated so that hosts cannot disagree about it. Parse
// reads it straight into rpc.Config, whose fields are the keys. A new key is therefore a new field in
// config.proto, with its default in defaults.go, its check in check.go and its row in
// docs/configuration.md. Parse depends on nothing but the text: it reads no file, clock or variable.
package config
