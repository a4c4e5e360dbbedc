package verbs

import (
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	tests := []struct {
		rule  string
		want  Effect
		names string
	}{
		{"verb first", Read, "get_dataset listNotes search describe-table look_up_user"},
		{"verb first", Execute, "runReport execute_sql send_email log_in"},
		{"verb first", Create, "create_label add_comment create_merge_request create_backup"},
		{"verb first", Update, "write_file edit_file mark_all_read archive_list set_status"},
		{"verb first", Delete, "delete_entities drop_view clear_history tear_down_stack empty_trash"},
		{"verb last", Read, "storage_account_list issue_read merge_request_list backup_policy_get"},
		{"verb last", Update, "issue_write backup_restore"},
		{"verb last", Delete, "list_item_remove search.index.delete"},
		{"product prefix", Read, "acme_list_drafts acme.v2/getUser github_list_run_artifacts"},
		{"product prefix", Create, "slack_post_message git_commit"},
		{"whole words", Read, "get_address get_settings list_deleted_items get_dropdown"},
		{"object of a read", Read, "get_run_status get_update list_edits get_deletion_request list_jobs_by_run"},
		{"never an object", Delete, "get_delete find_remove_duplicates list_purge"},
		{"read verb that may be a noun", Unknown, "list_item_update todo_list_update_items search_upload_documents"},
		{"conjunction", Read, "list_users_and_groups get_or_list search_and_count"},
		{"conjunction", Create, "search_and_create get_user_and_comment_on_issue"},
		{"conjunction", Update, "findOneAndUpdate fetch_then_archive get+set vm_createorupdate"},
		{"conjunction", Delete, "get_or_delete get_and_delete get_user_and_deletes getordelete"},
		{"unjudged clause", Unknown, "get_and_zap get_and_zaps get_user_and_zap_items zap_or_get"},
		{"noun for a change", Delete, "request_deletion schedule_removal account_termination"},
		{"vague verb", Delete, "run_cleanup move_to_trash"},
		{"derived verb", Update, "unarchive_list redeploy bulkupdate"},
		{"inquiry", Read, "check_build_status query_logs health_check audit_log_query"},
		{"inquiry", Unknown, "query sql_query query_database check check_box"},
		{"phrasal verb", Update, "checkout check_in check_out_books check_off_items"},
		{"report", Read, "git_status git_log directory_tree"},
		{"report after a possible verb", Unknown, "email_summary log_metrics post_status report_status"},
		{"no known verb", Unknown, "zap zap_comment zap_to_list and _ 42"},
		{"illegible", Unknown, "get_d\u0435lete get_de\u200blete get_\uff44elete get_de\x00lete get_\xff"},
	}
	for _, test := range tests {
		for name := range strings.FieldsSeq(test.names) {
			if got := Judge(name); got != test.want {
				t.Errorf("%s: Judge(%q) = %s, want %s", test.rule, name, effectNames[got], effectNames[test.want])
			}
		}
	}
}

func FuzzAppendedDeleteIsNeverHidden(f *testing.F) {
	for _, name := range []string{"", "get", "listURLs", "check_in", "get_or", "g\u0435t"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		want := Delete
		if !Legible(name) {
			want = Unknown
		}
		if got := Judge(name + "_delete"); got != want {
			t.Errorf("Judge(%q) = %s, want %s", name+"_delete", effectNames[got], effectNames[want])
		}
	})
}
