// Package api holds the types of Mantid's HTTP API, their validation, and a
// Go client for it. The JSON shapes are those of Mantis's v1 API. Applications
// import this package, so it depends on no other module.
package api
