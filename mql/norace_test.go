//go:build !race

package mql_test

const isRaceEnabled = false
