package jobfile

import (
	"fmt"
	"os"

	"github.com/mantid-io/mantid/api"
)

// appendSecrets appends the secret parameters to parameters. A job file is shared, so it holds only the names of the
// environment variables that have their values.
func (b *block) appendSecrets(parameters []api.Pair) []api.Pair {
	const key = "secrets_from_env"
	for _, e := range b.listEntries(key, "") {
		variable, _ := b.decodeText(e.value)
		value := os.Getenv(variable)
		if value == "" {
			// Not the variable's name, which may be the secret itself, written by mistake.
			b.addError(e.value.Range(), "%s: the environment variable that is named for %s is not set", key, e.name)
		}
		b.positions[fmt.Sprintf("%s.parameters[%d]", b.path, len(parameters))] = position{key, e.value.Range().Start.Line}
		parameters = append(parameters, api.Pair{Name: e.name, Value: value, Secret: true})
	}
	return parameters
}
