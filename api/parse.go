package api

// ParseResult says whether a query is valid MQL.
type ParseResult struct {
	Success   bool   `json:"success"`
	Criterion string `json:"criterion"`
	Message   string `json:"message"`
	// Line and Column, from 1, are where a mistake is, and Cause is Message without them.
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// NotLive says why a valid query can only be run on a file.
	NotLive string `json:"notLive,omitempty"`
	// Columns are those of its rows, unless they depend on the events.
	Columns []Column `json:"columns,omitempty"`
	// Ordered is set if it has an order by.
	Ordered bool `json:"ordered,omitempty"`
}

// Column is one of a query's rows. Measure is set for an aggregate.
type Column struct {
	Name    string `json:"name"`
	Measure bool   `json:"measure"`
}
