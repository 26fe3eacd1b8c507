package sacctdump

// Command makes the best dump. A column of known shape follows each one of free text, so the delimiter or a line break in
// those can be told from the end of a field or a row.
const Command = `fields=JobID,JobIDRaw,User,UID,Group,GID,Account,Partition,QOS,Reservation,Constraints,Submit,Eligible,Start,End
fields=$fields,Timelimit,NodeList,NTasks,ReqTRES,AllocTRES,UserCPU,SystemCPU,MaxRSS,AveRSS,JobName,ExitCode,State
SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 sacct --allusers --duplicates --parsable2 --noconvert \
  --starttime now-730days --endtime now --format $fields > history.txt`
