echo "hpsearch: {\"loss\": $1}"
