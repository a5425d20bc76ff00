# File what mailfilter calls spam into Junk, before each user's own script runs.
# dovecot-2.3.conf and dovecot-2.4.conf have the settings that run it.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}

# With categories, add a rule for each:
# if header :is "X-Mailfilter-Category" "Receipts" { fileinto "Receipts"; stop; }
