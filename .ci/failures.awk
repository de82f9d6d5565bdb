# Prints what each failed test said, from the output of `go test -v`, where the logs of its processes bury it.
# A cause precedes the diagnostics and the logs, so those are left out.
/^=== (RUN|CONT|NAME) / { test = $3 }
/^        / && room-- > 0 { said[test, count[test]] = said[test, count[test]] "\n" substr($0, 1, 200) }
!/^        / { room = 0 }
/^    [a-z_]+\.go:[0-9]+: / && !/^    diagnostics_test/ && !/: (output of .*|\/alloc\/.*):$/ {
	said[test, ++count[test]] = substr($0, 1, 900)
	room = 5
}
$1 == "---" && $2 == "FAIL:" {
	print
	for (i = count[$3] - 3; i <= count[$3]; i++) if (i > 0) print said[$3, i]
}
