# File what mailfilter calls spam into Junk, before each user's own script runs. For Dovecot 2.3:
#   plugin {
#     sieve_before = /etc/dovecot/mailfilter.sieve
#   }
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}

# With categories, add a rule for each:
# if header :is "X-Mailfilter-Category" "Receipts" { fileinto "Receipts"; stop; }
