package redact

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func checkJSON(t *testing.T, r *Redactor, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		doc := []byte(pairs[i])
		want := strings.ReplaceAll(pairs[i+1], "█", Mask)
		if got := r.JSON(doc); string(got) != want {
			t.Errorf("JSON(%s)\n got %s\nwant %s", pairs[i], got, want)
		}
		if string(doc) != pairs[i] {
			t.Errorf("JSON(%s) changed its argument to %s", pairs[i], doc)
		}
	}
}

func TestNestedHeadersKeysAndQuotedURLsAreMasked(t *testing.T) {
	r := mustNew(t, Config{})
	checkJSON(t, r, `{"h":[{"Authorization":"X"}],"private_key":"X"}`, `{"h":[{"Authorization":"█"}],"private_key":"█"}`)
	checkText(t, r, `connect "postgres://u:«X»@h/db": refused`)
}

func TestNamesMatchByWholeWordsInAnyStyle(t *testing.T) {
	r := mustNew(t, Config{})
	for name := range strings.FieldsSeq(`password Password PASSWORD passwords newPassword password2 password_confirmation
		dbpassword PGPASSWORD db.password api_key X-Api-Key apiKey APIKey APIKEY apikey API_KEY_PROD x-goog-api-key
		token accessToken access_tokens refresh-token authtoken oauth2Token token_value page_access_token csrfmiddlewaretoken
		client_secret AWS_SECRET_ACCESS_KEY secretKeyBase privateKeyPEM Proxy-Authorization Set-Cookie credentials auth
		db_pass pin otp ssn customerSSN iban card_number cvv phone mobilePhone phone_number dateOfBirth pass\u0077ord`) {
		checkJSON(t, r, `{"`+name+`":"x"}`, `{"`+name+`":"█"}`)
	}
	for name := range strings.FieldsSeq(`timecard_id max_tokens maxToken tokens total_tokens token_count token_type tokenizer
		page_token pageToken nextPageToken next_token NextContinuationToken nexttoken $skiptoken progressToken cursor key keys keyId
		public_key sort_key idempotency_key author authority authorized auth_method authorization_endpoint secretary
		secret_name secretRef api_key_id apiKeyIDs password_changed_at passwordPolicy passenger bypass pinned shipping
		microphone phone_model classname session_id cookie_banner`) {
		doc := `{"` + name + `":"x"}`
		checkJSON(t, r, doc, doc)
	}
}

func TestDeclaredFields(t *testing.T) {
	base := mustNew(t, Config{Fields: []string{"homeAddress"}})
	r := base.WithFields("contraseña", "密码", "hiv-positive", "$").SecretsOnly()
	for name := range strings.FieldsSeq(`home_address OLD-HOME-ADDRESS-2 homeaddress home_address_id CONTRASEÑA 密码 hivPositive $`) {
		checkJSON(t, r, `[{"a":{"`+name+`":true}}]`, `[{"a":{"`+name+`":"█"}}]`)
	}
	checkJSON(t, r, `{"home":1,"home_addressee":2}`, `{"home":1,"home_addressee":2}`)
	checkJSON(t, base, `{"密码":1}`, `{"密码":1}`)
}

func TestAKeyIsJudgedAgainOnceMasked(t *testing.T) {
	checkJSON(t, mustNew(t, Config{Fields: []string{"redacted"}}), `{"bob@example.com":1}`, `{"█":"█"}`)
}

func TestJSONMasksValuesAndKeepsTheRest(t *testing.T) {
	checkJSON(t, mustNew(t, Config{}),
		" {\n\"b\" : 1.50E+3 , \"token\" : [1, {}] , \"a\":\"\\u00e9\\/\" } ", " {\n\"b\" : 1.50E+3 , \"token\" : \"█\" , \"a\":\"\\u00e9\\/\" } ",
		`{"pin":1234,"token":null,"secret":"","password":false,"auth":{ }}`, `{"pin":"█","token":null,"secret":"","password":false,"auth":{ }}`,
		`{"token":"a","token":"b"}`, `{"token":"█","token":"█"}`,
		`{"`+ownKey+`":1}`, `{"█":1}`,
		`["\u0067`+githubKey[1:]+`\n\ud83d\ude00\u0001"]`, `["█\n😀\u0001"]`,
		`{"n":4111111111111111,"order_id":4111111111111111,"ids":[4111111111111111]}`, `{"n":"█","order_id":4111111111111111,"ids":[4111111111111111]}`,
		`{"body":"{\"a\":\"{\\\"pin\\\":1}\"}"}`, `{"body":"{\"a\":\"{\\\"pin\\\":\\\"█\\\"}\"}"}`,
		"[\"a\xffb\"]", "[\"a\uFFFDb\"]",
	)
}

func TestJSONMasksValuesThatASiblingNames(t *testing.T) {
	checkJSON(t, mustNew(t, Config{}),
		`[{"name":"DB_PASSWORD","value":"x"},{"name":"PORT","value":"80"}]`, `[{"name":"DB_PASSWORD","value":"█"},{"name":"PORT","value":"80"}]`,
		`{"Value":"x a@example.com","Key":"/prod/db/password"}`, `{"Value":"█","Key":"/prod/db/password"}`,
		`{"op":"replace","path":"/password","value":"x"}`, `{"op":"replace","path":"/password","value":"█"}`,
		`{"ParameterKey":"DBPassword","ParameterValue":"x"}`, `{"ParameterKey":"DBPassword","ParameterValue":"█"}`,
		`{"selector":"input[type=password]","value":"x"}`, `{"selector":"input[type=password]","value":"█"}`,
		`{"text":"x a@example.com","element":"Password field"}`, `{"text":"█","element":"Password field"}`,
		`{"element":"Search box","text":"x"}`, `{"element":"Search box","text":"x"}`,
		`{"path":"secrets","text":"x"}`, `{"path":"secrets","text":"x"}`,
		`{"name":"Secret Santa gifts","value":20}`, `{"name":"Secret Santa gifts","value":20}`,
		`[["Authorization","x"],["Accept","y"]]`, `[["Authorization","█"],["Accept","y"]]`,
		`{"columns":["password","email"]}`, `{"columns":["password","email"]}`,
		`["run","--token","x","--password","--fast","y"]`, `["run","--token","█","--password","--fast","y"]`,
	)
}

func TestInvalidJSONComesBackAsOneMaskedString(t *testing.T) {
	checkJSON(t, mustNew(t, Config{}),
		``, `""`,
		`{"password":"hunter2",`, `"{\"password\":\"█\","`,
		`{} token=abc`, `"{} token=█"`,
		"[01]\xff", "\"[01]\uFFFD\"",
	)
}

func TestJSONBeyondTheDepthLimitIsMaskedAsText(t *testing.T) {
	r := mustNew(t, Config{})
	for _, brackets := range [][2]string{{"[", "]"}, {`{"a":`, "}"}} {
		for _, depth := range []int{maxDepth, maxDepth + 1} {
			doc := strings.Repeat(brackets[0], depth) + `"token=hunter2"` + strings.Repeat(brackets[1], depth)
			got := r.JSON([]byte(doc))
			if isText := got[0] == '"'; isText != (depth > maxDepth) || !json.Valid(got) || strings.Contains(string(got), "hunter2") {
				t.Errorf("depth %d: got %s", depth, got)
			}
		}
	}
}

func TestJSONInStringsBeyondTheLayerLimitIsMasked(t *testing.T) {
	r := mustNew(t, Config{})
	doc := `{"token":"hunter2"}`
	for layer := range maxLayers + 3 {
		if got := r.JSON([]byte(doc)); !json.Valid(got) || got[0] != '{' || strings.Contains(string(got), "hunter2") {
			t.Errorf("layer %d: got %s", layer, got)
		}
		doc = fmt.Sprintf(`{"a":%q}`, doc)
	}
}
