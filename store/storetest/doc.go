// Package storetest is the conformance suite that the SQLite, PostgreSQL and Redis
// back ends pass. Run it on a store or a limiter of your own.
//
// It has one function for each interface. Each is given a function that returns
// a new, empty store and closes it when the test ends. Some tests race, so run them with -race.
// A later release may add tests of what the interfaces already promise.
package storetest
