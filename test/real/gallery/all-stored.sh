# Fails if a job left the queue and has no result.
touch taken stored
! grep -vxFf stored taken
