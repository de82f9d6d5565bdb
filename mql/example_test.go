package mql_test

import (
	"fmt"
	"log"

	"github.com/mantid-io/mantid/mql"
)

func Example() {
	query, err := mql.Parse("select path, count(*) as errors where status >= 500 group by path")
	if err != nil {
		log.Fatal(err)
	}
	ev, err := mql.NewEvaluator(query, mql.Options{}, func(row []byte) error {
		_, err := fmt.Printf("%s\n", row)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, event := range []string{`{"path":"/pay","status":503}`, `{"path":"/","status":200}`,
		`{"path":"/pay","status":500}`} {
		if err := ev.Add(mql.DefaultStream, []byte(event), 0); err != nil {
			log.Print(err)
		}
	}
	if err := ev.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: {"path":"/pay","errors":2}
}
