package timesheet

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

// RecordedSite stands for the app's address in the recording.
const RecordedSite = "http://timesheet.example"

// The extension made this, in: go test ./examples/click -run TestTheWholeLoop -record
//
//go:embed recording.json
var recording string

// Recording returns a session with the app, as if it were served at site.
func Recording(site string) (trace.Recording, error) {
	return trace.Read(strings.NewReader(strings.ReplaceAll(recording, RecordedSite, site)))
}

// SignIn returns the cookies of a new session with the app at site.
func SignIn(ctx context.Context, site string) (http.CookieJar, error) {
	jar, _ := cookiejar.New(nil) // It fails only on options.
	form := url.Values{"email": {Email}, "password": {Password}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, site+"/login", strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", trace.FormType)
	request.Close = true
	response, err := (&http.Client{Jar: jar}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the timesheet app answered %s", response.Status)
	}
	return jar, nil
}
