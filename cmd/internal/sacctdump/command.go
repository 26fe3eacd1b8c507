package sacctdump

// Command makes the best dump. Its delimiter is random, so no job's name has it. A column of known shape follows each one of
// free text, so a line break in those can be told from the end of a row.
const Command = `fields=JobID,JobIDRaw,User,UID,Group,GID,Account,Partition,QOS,Reservation,Constraints,Submit,Eligible,Start,End
fields=$fields,Timelimit,NodeList,NTasks,ReqTRES,AllocTRES,UserCPU,SystemCPU,MaxRSS,AveRSS,JobName,ExitCode,State
delimiter="|$(od -An -N8 -tu8 /dev/urandom | tr -d ' ')|"
SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 sacct --allusers --duplicates --parsable2 --noconvert \
  --delimiter "$delimiter" --starttime now-730days --endtime now --format $fields > history.txt`
