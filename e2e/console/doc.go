// Package console tests the web console in headless Chromium, against real masters and workers.
// With -screenshots DIR it also saves a picture of each page, in light and in dark.
package console
