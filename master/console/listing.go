package console

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
)

const pageSize = 100

// listing is a page of clusters or jobs, and what was asked for.
type listing[T any] struct {
	api.Page[T]
	Search string
	Ended  bool
	// First and Last count from 1. Earlier and Later are links, or empty.
	First, Last    int
	Earlier, Later string
}

func loadListing[T any](v request, fetch func(url.Values) (api.Page[T], error)) (l listing[T], err error) {
	query := v.URL.Query()
	offset, _ := strconv.Atoi(query.Get("from")) // a mangled link gives the first page
	l.Search, l.Ended, offset = query.Get("search"), query.Has("ended"), max(offset, 0)
	pattern := regexp.QuoteMeta(strings.TrimSpace(l.Search))
	if cluster, n, _ := api.SplitJobID(strings.TrimSpace(l.Search)); n > 0 {
		pattern += "|^" + regexp.QuoteMeta(cluster) + "$"
	}
	l.Page, err = fetch(url.Values{
		"matching": {pattern}, "activeOnly": {strconv.FormatBool(!l.Ended)}, "pageSize": {strconv.Itoa(pageSize)},
		"offset": {strconv.Itoa(offset)},
	})
	link := func(offset int) string {
		query.Set("from", strconv.Itoa(offset))
		return "?" + query.Encode()
	}
	l.First, l.Last = offset+1, offset+len(l.List)
	if l.Prev != nil {
		l.Earlier = link(max(min(offset, l.Total)-pageSize, 0))
	}
	if l.Next != nil {
		l.Later = link(l.Last)
	}
	return l, err
}

func showJobs(v request) (string, any, error) {
	l, err := loadListing(v, func(params url.Values) (api.Page[api.CompactJob], error) {
		return v.api.JobPage(v.Context(), params)
	})
	return "Jobs", l, err
}

func showClusters(v request) (string, any, error) {
	l, err := loadListing(v, func(params url.Values) (api.Page[api.Cluster], error) {
		return v.api.ClusterPage(v.Context(), params)
	})
	return "Clusters", l, err
}
